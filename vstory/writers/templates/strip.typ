#let story = json("story.json")
#let count = story.panels.len()
#let columns = if count <= 5 { count } else if count <= 9 { calc.ceil(count / 2) } else { 5 }
#let width = 240pt
#let usual-shape = story.panels.map(panel => panel.shape).sorted().at(calc.div-euclid(count, 2))
#let words(passage, size) = text(size: size, dir: if passage.rtl { rtl } else { ltr }, passage.text)

#set page(width: columns * (width + 14pt) + 26pt, height: auto, margin: 20pt, fill: rgb("#fbf6ec"))
#set text(font: "Libertinus Serif", fill: rgb("#2c2620"))
#set align(center)

#if story.title != none { block(below: 20pt, words(story.title, 28pt)) }
#grid(columns: (width,) * columns, column-gutter: 14pt, row-gutter: 24pt, ..story.panels.map(panel => {
  let height = width / calc.clamp(usual-shape, 0.6, 2.5)
  let picture = image(panel.file, width: calc.min(width, height * panel.shape), alt: panel.alt)
  block(height: height, below: 12pt, align(horizon, box(radius: 6pt, clip: true, picture)))
  words(panel, 16pt)
}))
