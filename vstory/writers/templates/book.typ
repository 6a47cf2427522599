#let story = json("story.json")
#let wide = story.panels.filter(panel => panel.shape > 1).len() * 2 >= story.panels.len()
#let words(passage, size) = text(size: size, dir: if passage.rtl { rtl } else { ltr }, passage.text)
// The file is a square stand-in, which the picture replaces afterwards.
#let picture(panel, height) = image(panel.file, width: height * panel.shape, height: height, fit: "stretch", alt: panel.alt)

#set document(title: if story.title != none { story.title.text } else { "A story" })
#set page(paper: "a4", flipped: wide, margin: (x: 18mm, top: 16mm, bottom: 18mm))
#set text(font: "Libertinus Serif", fill: rgb("#2c2620"))
#set align(center)

#if story.title != none {
  page(align(horizon, {
    words(story.title, 44pt)
    v(4mm)
    let first = story.panels.first()
    let (width, height) = if wide { (157mm, 88mm) } else { (104mm, 131mm) }
    picture(first, calc.min(height, width / first.shape))
  }))
}

#set page(footer: context text(size: 10pt, fill: gray, counter(page).display()))
#counter(page).update(1)
#for panel in story.panels {
  pagebreak(weak: true)
  layout(room => {
    let passage = block(width: 88%, words(panel, if panel.text.clusters().len() < 240 { 23pt } else { 14pt }))
    let needed = measure(passage, width: room.width).height + 14mm
    // The picture takes what its words leave; words that need more than half a page run on to the next.
    let height = calc.min(calc.max(room.height - needed, room.height / 2), room.width / panel.shape)
    v(calc.max(0pt, (room.height - needed - height) / 2))
    block(radius: 3mm, clip: true, below: 10mm, picture(panel, height))
    passage
  })
}
