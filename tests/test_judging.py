import json
import re

from conftest import run


def test_a_sheet_is_blind_and_its_marks_come_back_to_their_narrators(panels, sample_story):
    sheet, theirs = panels.parent / "sheet", panels.parent / "theirs.json"
    theirs.write_text(json.dumps({"panels": [{"text": "Blah | true=y."}] * 5}))
    assert run("evaluate", panels, "--model", "diffuvst", "--predictions", theirs, "--sheet", sheet).code == 0
    assert sorted(file.name for file in (sheet / "judge").iterdir()) == ["1.png", "marks.txt"]
    marks = sheet / "judge/marks.txt"
    blank = marks.read_text()
    assert sample_story.panels[0].text in blank and not re.search("diffuvst|theirs", blank)
    assert "marks.txt, line 9" in run("evaluate", "--tally", sheet).err

    worse = re.search(r"1(\w)\.1.*Blah", blank)[1]
    marked = re.sub(rf"1{worse}(\.\d) true=\? sensible=\?", rf"1{worse}\1 true = N sensible=no", blank)
    marked = marked.replace(f"1{worse} overall=?", f"1{worse} overall=1").replace("overall=?", "overall=4")
    marks.write_text(marked.replace("=?", "=n", 1).replace("=?", "=y"), encoding="utf-8-sig", newline="\r\n")
    tally = json.loads(run("evaluate", "--tally", sheet, "--json").out)
    values = {name: [round(score["value"], 6) for score in scores.values()] for name, scores in tally.items()}
    assert values == {str(theirs): [0, 0, 1], str(next(name for name in values if "diffuvst" in name)): [80, 100, 4]}
    assert run("evaluate", panels, "--sheet", sheet).refused("new folder")
