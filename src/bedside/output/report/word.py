"""A report as a Word file, for a committee's papers or as the start of a manuscript."""

import copy
import io
import re
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from typing import Any

import docx
from docx.enum.style import WD_STYLE_TYPE
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.opc.constants import RELATIONSHIP_TYPE
from docx.opc.part import Part
from docx.oxml import OxmlElement, parse_xml
from docx.oxml.ns import nsdecls, qn
from docx.shared import Cm, Pt, RGBColor
from rich.cells import cell_len

from bedside.core.encoding import well_formed
from bedside.output.document import Block, Column, Document, Figure, Table, Text, Topics, one_line
from bedside.output.report.images import Images
from bedside.output.table_files import shares_of_the_line, with_headings

# A4, with margins at which it prints on US Letter too.
_PAGE, _MARGIN = (Cm(21), Cm(29.7)), Cm(2)
_LINE = _PAGE[0] - 2 * _MARGIN
_TOPIC_INDENT = Cm(3.6)
_GREY, _BLUE = RGBColor(0x59, 0x63, 0x6E), RGBColor(0x00, 0x4A, 0x75)
_TEXT_STYLES = {"plain": "Normal", "notice": "Notice", "code": "Code", "heading": "Heading 2", "headline": "Headline"}
_SHORT_TABLE = 12
# XML has no place for these, though they are no control characters.
_NOT_XML = re.compile("[\ufffe\uffff]")
_SVG_EXTENSION = (
    f"<a:extLst {nsdecls('a', 'r')}>"
    '<a:ext uri="{{96DAC541-7B7A-43D3-8B79-37D633B846F1}}">'
    '<asvg:svgBlip xmlns:asvg="http://schemas.microsoft.com/office/drawing/2016/SVG/main" r:embed="{link}"/>'
    "</a:ext></a:extLst>"
)


def _clean(text: str) -> str:
    return _NOT_XML.sub("\ufffd", one_line(well_formed(text)))


def _element(tag: str, **attributes: str) -> Any:
    return OxmlElement(tag, {qn(f"w:{name}"): value for name, value in attributes.items()})


def _shading(fill: str) -> Any:
    return _element("w:shd", val="clear", color="auto", fill=fill)


def _define_styles(styles: Any) -> None:
    def defined(name: str, size: float, *, before: float = 0, after: float = 0, base: str = "Normal") -> Any:
        if name not in styles:
            styles.add_style(name, WD_STYLE_TYPE.PARAGRAPH).base_style = styles[base]
        style = styles[name]
        style.font.size = Pt(size)
        style.paragraph_format.space_before, style.paragraph_format.space_after = Pt(before), Pt(after)
        return style

    normal = defined("Normal", 10, after=6)
    normal.font.name, normal.paragraph_format.line_spacing = "Arial", 1.05
    for name, size, before in (("Title", 22, 0), ("Heading 1", 14, 16), ("Heading 2", 11, 10)):
        defined(name, size, before=before, after=6).font.color.rgb = _BLUE
    defined("Headline", 14, after=8).font.bold = True
    defined("Code", 8).font.name = "Consolas"
    defined("Byline", 9, after=6).font.color.rgb = _GREY
    caption = defined("Caption", 9, before=8, after=4)
    caption.font.bold, caption.font.color.rgb = False, _GREY
    notice = defined("Notice", 9.5, before=6, after=6).element.pPr
    notice.insert(0, _shading("FCEFDC"))
    topic = defined("Topic", 10, after=5).paragraph_format
    topic.left_indent, topic.first_line_indent, topic.keep_together = _TOPIC_INDENT, -_TOPIC_INDENT, True
    topic.tab_stops.add_tab_stop(_TOPIC_INDENT)
    defined("Cell", 8, before=1.5, after=1.5)
    defined("Number", 8, before=1.5, after=1.5, base="Cell").paragraph_format.alignment = WD_ALIGN_PARAGRAPH.RIGHT


class _WordFile:
    """A Word document under construction."""

    def __init__(self, document: Document, images: Callable[[Figure], Images]) -> None:
        self._images = images
        self._file = docx.Document()
        _define_styles(self._file.styles)
        # python-docx searches all styles for a name each time, which would take most of the time.
        self._style_ids = {style.name: style.style_id for style in self._file.styles}
        properties = self._file.core_properties
        properties.title, properties.author, properties.comments = _clean(document.title)[:255], "Bedside", ""
        properties.created = properties.modified = datetime.now(UTC)
        self._lay_out_pages(document)

    def _lay_out_pages(self, document: Document) -> None:
        (section,) = self._file.sections
        section.page_width, section.page_height = _PAGE
        section.left_margin = section.right_margin = section.top_margin = section.bottom_margin = _MARGIN
        footer = section.footer.paragraphs[0]
        footer.alignment = WD_ALIGN_PARAGRAPH.CENTER
        number = _element("w:fldSimple", instr="PAGE")
        number.append(footer.add_run("1").element)
        footer._p.append(number)
        if document.warning:  # Any one page may be passed on.
            section.header.paragraphs[0].add_run(_clean(document.title)).bold = True

    def paragraph(self, text: str, style: str) -> Any:
        paragraph = self._file.add_paragraph(text)
        paragraph._p.style = self._style_ids[style]
        return paragraph

    def add(self, block: Block) -> None:
        match block:
            case Table():
                self._add_table(block)
            case Figure():
                self._add_figure(block)
            case Topics():
                self._add_topics(block)
            case Text():
                lines = block.text.splitlines() if block.style == "code" else [block.text]
                self.paragraph("\n".join(map(_clean, lines)), _TEXT_STYLES[block.style])

    def _add_topics(self, topics: Topics) -> None:
        for topic, points in topics.points.items():
            for place, point in enumerate(points):
                paragraph = self.paragraph("", "Topic")
                label = paragraph.add_run("\t" if place else f"{_clean(topic)} \t")
                label.bold, label.font.color.rgb = True, _GREY
                paragraph.add_run(_clean(point.lead)).bold = True
                paragraph.add_run(" " * point.text.startswith(" ") + _clean(point.text))

    def _add_figure(self, figure: Figure) -> None:
        images, paragraph = self._images(figure), self.paragraph("", "Normal")
        paragraph.paragraph_format.keep_with_next, paragraph.paragraph_format.space_before = True, Pt(10)
        picture = paragraph.add_run().add_picture(io.BytesIO(images.png), width=_LINE)
        picture._inline.docPr.set("descr", _clean(figure.caption))
        picture._inline.attrib.update({"distL": "0", "distR": "0"})  # LibreOffice would push it past the margin.
        caption = figure.caption
        if images.key:
            self._add_svg(picture._inline, images.svg)
            key = " ".join(f"{number} is {word}." for word, number in images.key.items())
            caption += f" If it shows numbers for names: {key}"
        self.paragraph(_clean(caption), "Caption")

    def _add_svg(self, picture: Any, svg: bytes) -> None:
        """Give a picture an SVG, whose text the reader's fonts draw. A program that cannot draw it shows the PNG."""
        package = self._file.part.package
        part = Part(package.next_partname("/word/media/figure%d.svg"), "image/svg+xml", svg, package)
        link = self._file.part.relate_to(part, RELATIONSHIP_TYPE.IMAGE)
        next(picture.iter(qn("a:blip"))).append(parse_xml(_SVG_EXTENSION.format(link=link)))

    def _add_table(self, table: Table) -> None:
        self.paragraph(_clean(table.caption), "Caption").paragraph_format.keep_with_next = True
        columns, (headings, *rows) = table.columns, with_headings(table)
        rows = [[_unbroken(text, column) for text, column in zip(row, columns, strict=True)] for row in rows]
        grid = self._file.add_table(2, len(headings))
        grid.autofit = False
        self._rule(grid)
        widths = _widths([headings, *rows])
        head, pattern = grid.rows
        for column, width in zip(grid.columns, widths, strict=True):
            column.width = width
        for row in (head, pattern):
            row._tr.get_or_add_trPr().append(_element("w:cantSplit"))
            for cell, column, width in zip(row.cells, columns, widths, strict=True):
                cell.width, (paragraph,) = width, cell.paragraphs
                paragraph._p.style = self._style_ids["Number" if column.is_numeric else "Cell"]
                paragraph.paragraph_format.keep_with_next = row is head or len(rows) <= _SHORT_TABLE
                paragraph.add_run("-").bold = row is head or None
                if row is head:
                    cell._tc.get_or_add_tcPr().append(_shading("F2F1ED"))
        head._tr.trPr.append(_element("w:tblHeader"))
        _fill(head._tr, map(_clean, headings))
        # Copying one row's XML is many times faster than adding each cell.
        grid._tbl.remove(pattern._tr)
        for cells in rows:
            grid._tbl.append(last := _fill(copy.deepcopy(pattern._tr), cells))
        for keep in list(last.iter(qn("w:keepNext"))):
            keep.getparent().remove(keep)

    @staticmethod
    def _rule(grid: Any) -> None:
        """Give a table lines between its rows, and narrow padding."""
        borders, padding = _element("w:tblBorders"), _element("w:tblCellMar")
        borders.extend(
            _element(f"w:{edge}", val="single", sz="4", color="C8C6C0") for edge in ("top", "bottom", "insideH")
        )
        padding.extend(_element(f"w:{side}", w="60", type="dxa") for side in ("left", "right"))
        # Word is strict about the order of a table's properties.
        layout = grid._tbl.tblPr.find(qn("w:tblLayout"))
        layout.addprevious(borders)
        layout.addnext(padding)

    def content(self) -> bytes:
        with io.BytesIO() as file:
            self._file.save(file)
            return file.getvalue()


def _unbroken(text: str, column: Column) -> str:
    """A cell's text, such that no line ends inside an interval, or between a number and its minus sign."""
    if not column.is_numeric:
        return _clean(text)
    return re.sub(r"(?<!e)-(?=\d)", "\u2212", _clean(text)).replace(" to ", "\xa0to\xa0")


def _widths(rows: Sequence[Sequence[str]]) -> list[int]:
    """The columns' widths. A Chinese or Japanese character counts as two, and an interval or an option as one word."""
    stand_ins = [[re.sub("[\xa0_=]", ".", text) + "." * (cell_len(text) - len(text)) for text in row] for row in rows]
    return [round(_LINE * share) for share in shares_of_the_line(list(zip(*stand_ins, strict=True)))]


def _fill(row: Any, texts: Iterable[str]) -> Any:
    for element, text in zip(row.iter(qn("w:t")), texts, strict=True):
        element.text = text
    return row


def as_word(document: Document, images: Callable[[Figure], Images], unshown: Sequence[Column]) -> bytes:
    """The file's content. Its tables lack the `unshown` columns."""
    file = _WordFile(document, images)
    file.paragraph(_clean(document.title), "Title")
    if document.warning:
        file.paragraph(document.warning, "Notice")
    file.paragraph(document.byline, "Byline")
    for section in document.sections:
        file.paragraph(_clean(section.title), "Heading 1")
        for block in section.blocks:
            file.add(block.without(*unshown) if isinstance(block, Table) else block)
    return file.content()
