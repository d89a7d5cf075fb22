"""Sets a manuscript as a Word file."""

import io
import re
from datetime import datetime
from typing import Any

from docx import Document
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.oxml import OxmlElement
from docx.shared import Inches, Pt, RGBColor

from latentfit.drawing.rendering import render
from latentfit.jobs.section import Drawing, Manuscript, Points
from latentfit.jobs.table_layout import WrittenTable

TEXT_WIDTH, MOST_HEIGHT = 6.5, 7.5
FONT = "Times New Roman"
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def as_word(manuscript: Manuscript) -> bytes:
    document = Document()
    _set_up(document, manuscript.title)
    document.add_heading(_text(manuscript.title), 0)
    document.add_paragraph(_text(manuscript.subtitle))
    for heading in manuscript.headings:
        document.add_heading(heading.title, 1).paragraph_format.page_break_before = heading.folded
        for block in heading.blocks:
            if isinstance(block, Drawing):
                _figure(document, block)
            elif isinstance(block, WrittenTable):
                _table(document, block)
            elif isinstance(block, Points):
                _points(document, block)
            else:
                document.add_paragraph(_text(block))
    document.save(buffer := io.BytesIO())
    return buffer.getvalue()


def _text(text: str) -> str:
    return _NOT_IN_XML.sub("\N{REPLACEMENT CHARACTER}", text)


def _set_up(document: Any, title: str) -> None:
    about = document.core_properties
    about.title, about.author, about.comments = _text(title)[:255], "latentfit", ""
    about.created = about.modified = datetime(2000, 1, 1)
    page = document.sections[0]
    page.left_margin = page.right_margin = (page.page_width - Inches(TEXT_WIDTH)) // 2
    for name, size in (("Normal", 11), ("Title", 16), ("Heading 1", 13)):
        style = document.styles[name]
        style.element.get_or_add_rPr().remove_all("w:rFonts")  # The theme's font would win.
        style.font.name, style.font.size, style.font.color.rgb = FONT, Pt(size), RGBColor(0, 0, 0)


def _small(paragraph: Any, text: str, size: float = 9.5, bold: bool = False) -> None:
    run = paragraph.add_run(_text(text))
    run.font.size, run.bold = Pt(size), bold


def _figure(document: Any, drawing: Drawing) -> None:
    figure = drawing.draw()
    width, height = figure.get_size_inches()
    picture = io.BytesIO(render(figure, "png"))
    document.add_picture(picture, Inches(min(TEXT_WIDTH, MOST_HEIGHT * width / height)))
    document.paragraphs[-1].paragraph_format.keep_with_next = True
    caption = document.add_paragraph()
    _small(caption, f"{drawing.title}. ", bold=True)
    _small(caption, drawing.caption)


def _table(document: Any, table: WrittenTable) -> None:
    if table.title:
        title = document.add_paragraph()
        title.paragraph_format.keep_with_next, title.paragraph_format.space_after = True, Pt(3)
        _small(title, table.title, bold=True)
    lines = [table.headings, *table.rows]
    grid = document.add_table(len(lines), len(table.headings))
    grid.style, grid.autofit = "Table Grid", False
    grid.rows[0]._tr.get_or_add_trPr().append(OxmlElement("w:tblHeader"))  # Repeats on each page.
    wanted = [_letters(column) for column in zip(*lines, strict=True)]
    widths = [Inches(TEXT_WIDTH * each / sum(wanted)) for each in wanted]
    for column, width in zip(grid.columns, widths, strict=True):
        column.width = width
    for line, row in zip(lines, grid.rows, strict=True):
        for text, cell, width, is_number in zip(
            line, row.cells, widths, table.numeric, strict=True
        ):
            paragraph, cell.width = cell.paragraphs[0], width
            paragraph.alignment = WD_ALIGN_PARAGRAPH.RIGHT if is_number else None
            paragraph.paragraph_format.keep_with_next = len(lines) <= 16
            _small(paragraph, text, 8, bold=line is lines[0])
    more = f" {table.omitted:,} more rows are in {table.file}." * bool(table.omitted)
    _small(document.add_paragraph(), table.note + more, 8.5)


def _letters(column: tuple[str, ...]) -> float:
    """Room for its longest word, and some more if its cells are long."""
    longest_word = max((len(word) for cell in column for word in cell.split()), default=1)
    return 3 + max(min(longest_word, 20), min(max(map(len, column[1:]), default=0), 60) / 2.5)


def _points(document: Any, points: Points) -> None:
    for item in points.items:
        paragraph = document.add_paragraph(style="List Bullet" if points.style == "list" else None)
        run, layout = paragraph.add_run(_text(item)), paragraph.paragraph_format
        if points.style == "references":
            layout.left_indent, layout.first_line_indent = Inches(0.4), Inches(-0.4)
            layout.space_after = Pt(3)
        elif points.style == "verbatim":
            run.font.name, run.font.size = "Courier New", Pt(8)
            layout.space_after = Pt(10 * (item is points.items[-1]))
