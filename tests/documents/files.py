"""Real office files and PDFs for tests, made with the libraries that agents use."""

import io
import subprocess
import tempfile
import zipfile
from datetime import date
from pathlib import Path

import docx
import openpyxl
import pptx
import pypdf
from docx.oxml import parse_xml
from openpyxl.chart import BarChart, Reference
from openpyxl.comments import Comment
from PIL import Image
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE
from pptx.util import Inches
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject

WORD = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'
RELATIONSHIPS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"


def saved(document):
    file = io.BytesIO()
    document.save(file)
    return file.getvalue()


def image(colour="red", kind="PNG"):
    file = io.BytesIO()
    Image.new("RGB", (40, 30), colour).save(file, kind)
    return file.getvalue()


def edited(content, changes):
    """The zip with some parts changed. A change is new bytes, or an (old, new) pair of strings."""
    source, file = zipfile.ZipFile(io.BytesIO(content)), io.BytesIO()
    parts = {name: source.read(name) for name in source.namelist()}
    for name, change in changes.items():
        if isinstance(change, tuple):
            assert change[0].encode() in parts[name], parts[name]
            change = parts[name].replace(change[0].encode(), change[1].encode())
        parts[name] = change
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as copy:
        for name, data in parts.items():
            copy.writestr(name, data)
    return file.getvalue()


def word(*paragraphs):
    """Each paragraph is text, or the XML inside a w:p."""
    document = docx.Document()
    for paragraph in paragraphs:
        _add(document, paragraph)
    return saved(document)


def _add(document, paragraph):
    if paragraph.startswith("<w:"):
        xml = f'<w:p {WORD} xmlns:r="{RELATIONSHIPS}" xmlns:v="urn:schemas-microsoft-com:vml">{paragraph}</w:p>'
        document.element.body.sectPr.addprevious(parse_xml(xml))
    else:
        document.add_paragraph(paragraph)


def memo(price="4.20", colour="red"):
    document = docx.Document()
    document.sections[0].header.paragraphs[0].text = "Leaf & Co"
    document.sections[0].footer.paragraphs[0].text = "Internal"
    document.add_heading("Tea prices", 1)
    paragraph = document.add_paragraph("Prices ri")
    paragraph.add_run("se in").bold = True
    document.add_comment(paragraph.add_run(" May."), "Check the month", author="Ana")
    document.add_paragraph("Order early", style="List Bullet")
    table = document.add_table(2, 2)
    for index, text in enumerate(["Tea", "Price", "Sencha", price]):
        table.cell(*divmod(index, 2)).text = text
    change = 'w:author="Ana" w:date="2025-01-01T00:00:00Z"'
    _add(
        document,
        f'<w:r><w:t xml:space="preserve">Status: </w:t></w:r><w:del w:id="1" {change}><w:r><w:delText>TODO</w:delText>'
        f'</w:r></w:del><w:ins w:id="2" {change}><w:r><w:t>agreed</w:t></w:r></w:ins>'
        '<w:r><w:footnoteReference w:id="7"/></w:r>',
    )
    _add(
        document,
        '<w:r><w:pict><v:shape type="#_x0000_t202" style="width:200pt;height:40pt"><v:textbox><w:txbxContent>'
        "<w:p><w:r><w:t>Free delivery</w:t></w:r></w:p></w:txbxContent></v:textbox></v:shape></w:pict></w:r>",
    )
    document.add_picture(io.BytesIO(image(colour)))
    separators = "".join(
        f'<w:footnote w:id="{number}" w:type="{kind}"><w:p><w:r><w:{kind}/></w:r></w:p></w:footnote>'
        for number, kind in enumerate(["separator", "continuationSeparator"])
    )
    note = '<w:footnote w:id="7"><w:p><w:r><w:t>Before tax</w:t></w:r></w:p></w:footnote>'
    link = f'<Relationship Id="notes" Type="{RELATIONSHIPS}/footnotes" Target="footnotes.xml"/>'
    changes = {
        "word/footnotes.xml": f"<w:footnotes {WORD}>{separators}{note}</w:footnotes>".encode(),
        "word/_rels/document.xml.rels": ("</Relationships>", f"{link}</Relationships>"),
    }
    return edited(saved(document), changes)


def sheet(*rows, number_format=None):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    if number_format:
        book.active["A1"].number_format = number_format
    return saved(book)


def workbook(total="=SUM(B2:B3)", price=1234.5):
    book = openpyxl.Workbook()
    sales = book.active
    sales.title = "Sales"
    for row in [["Tea", "Price", "Since"], ["Sencha", price, date(2025, 3, 9)], ["Assam", 3, True], ["Total", total]]:
        sales.append(row)
    sales["B2"].number_format = '"$"#,##0.00'
    sales["C2"].number_format = "d mmm yyyy"
    sales["A2"].comment = Comment("From Uji", "Ana")
    chart = BarChart()
    chart.title = "By tea"
    chart.add_data(Reference(sales, 2, 1, 2, 3), titles_from_data=True)
    chart.set_categories(Reference(sales, 1, 2, 1, 3))
    sales.add_chart(chart, "A6")
    sales.oddFooter.center.text = "R&&D draft &P"
    rates = book.create_sheet("Rates")
    rates.sheet_state = "hidden"
    rates["C5"] = 0.075
    rates["C5"].number_format = "0.0%"
    return saved(book)


def deck(sold=12.5, colour="red"):
    slides = pptx.Presentation()
    first = slides.slides.add_slide(slides.slide_layouts[5])
    first.shapes.title.text = "Tea in 2025"
    box = Inches(1), Inches(2), Inches(4), Inches(1)
    first.shapes.add_group_shape().shapes.add_textbox(*box).text = "In a group"
    table = first.shapes.add_table(2, 2, Inches(1), Inches(4), Inches(4), Inches(1)).table
    for index, text in enumerate(["Tea", "Price", "Sencha", "4.20"]):
        table.cell(*divmod(index, 2)).text = text
    first.notes_slide.notes_text_frame.text = "Speak slowly"
    second = slides.slides.add_slide(slides.slide_layouts[6])
    data = CategoryChartData()
    data.categories = ["Spring", "Autumn"]
    data.add_series("Sold", [sold, 30])
    second.shapes.add_chart(XL_CHART_TYPE.COLUMN_CLUSTERED, Inches(1), Inches(2), Inches(6), Inches(4), data)
    second.shapes.add_picture(io.BytesIO(image(colour)), 0, 0)
    return saved(slides)


def pdf(*pages, password=None, title="", drawing=""):
    writer = pypdf.PdfWriter()
    font = {"/Type": "/Font", "/Subtype": "/Type1", "/BaseFont": "/Helvetica"}
    font = DictionaryObject({NameObject(key): NameObject(value) for key, value in font.items()})
    for text in pages:
        page = writer.add_blank_page(400, 300)
        fonts = DictionaryObject({NameObject("/F1"): font})
        page[NameObject("/Resources")] = DictionaryObject({NameObject("/Font"): fonts})
        stream = DecodedStreamObject()
        stream.set_data(f"BT /F1 18 Tf 40 240 Td ({text}) Tj ET {drawing}".encode())
        page.replace_contents(stream)
    writer.add_metadata({"/Title": title})
    if password is not None:
        writer.encrypt(password, "owner")
    file = io.BytesIO()
    writer.write(file)
    return file.getvalue()


def saved_by_libreoffice(content, name):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, name).write_bytes(content)
        profile = f"-env:UserInstallation={Path(folder, 'profile').as_uri()}"
        argv = ["soffice", profile, "--headless", "--convert-to", name.rpartition(".")[2], "--outdir", "out", name]
        subprocess.run(argv, cwd=folder, check=True, capture_output=True, timeout=120)
        return Path(folder, "out", name).read_bytes()
