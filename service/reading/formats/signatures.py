"""Tells a file's format by its first bytes, and refuses by name known ones that are not read."""

import codecs
import re
from typing import IO, NamedTuple

from service.errors import Invalid
from service.reading.options import FormatName

START = 2**16  # How many bytes are examined.


class Format(NamedTuple):
    """A format of typed values, and the module of `converters` that turns it into text."""

    name: FormatName
    title: str
    converter: str
    function: str | None = None


GZIP, ZIP = b"\x1f\x8b", b"PK\x03\x04"
XLSX, ODS = Format("xlsx", "xlsx", "workbooks"), Format("ods", "OpenDocument", "workbooks")
PARQUET, JSON = Format("parquet", "Parquet", "parquet"), Format("json", "JSON", "json_records")
_SAS = rb"\0{12}\xc2\xea\x81"
# No header of a text file may match, so a short word is followed by a byte that no text has.
_BINARY = {
    rb"PAR1(?:[\x00-\x08\x15-\x19]|.*PAR1\Z)": PARQUET,
    rb"\xd0\xcf\x11\xe0": Format("xls", "xls or other Microsoft Office", "workbooks"),
    _SAS + rb"\x60": Format("sas", "SAS", "statistics", "read_sas7bdat"),
    rb"HEADER RECORD\*{7}LIB": Format("sas", "SAS transport", "statistics", "read_xport"),
    rb"\$FL[23]": Format("spss", "SPSS", "statistics", "read_sav"),
    rb".{40}ASCII SPSS PORT FILE": Format("spss", "SPSS portable", "statistics", "read_por"),
    rb"<stata_dta>|[h-s][\x01\x02]\x01\0": Format("stata", "Stata", "statistics", "read_dta"),
}
_ANY_PACKED = re.compile(b"|".join([re.escape(GZIP), ZIP, *_BINARY]), re.DOTALL)
_TEXT = rb"(?:\xef\xbb\xbf)?\s*+"
# Comments or a code fence above JSON make it invalid, but it is still to be refused as JSON.
_JSON = _TEXT + rb'(?:(?:#|//|```)[^\n]*+\s*+)*+(?:\{\s*["}]|\[\s*[{\[\]])'
_SAVE, _UNPACK = "Save its table as CSV, xlsx or Parquet.", "Unpack it, or use zip or gzip."
_UNREAD = {
    rb"BZh\d1AY&SY": ("a bzip2 archive", _UNPACK),
    rb"\xfd7zXZ": ("an xz archive", _UNPACK),
    rb"\x28\xb5\x2f\xfd": ("a Zstandard archive", _UNPACK),
    rb"7z\xbc\xaf": ("a 7z archive", _UNPACK),
    rb"Rar!\x1a": ("a RAR archive", _UNPACK),
    rb".{257}ustar[\0 ][0 ][0\0]": ("a tar archive", _UNPACK),
    re.escape(GZIP) + b"|" + ZIP: ("an archive within archives", _UNPACK),
    rb"PK\x05\x06": ("an empty zip archive", "Send a file that holds a table."),
    rb"(?i:" + _TEXT + rb"(?:%[^\n]*+\s*+)*+@relation\s)": ("in Weka's ARFF format", _SAVE),
    rb"(?i:" + _TEXT + rb"<(?:!doctype html|html|table)[\s>])": ("an HTML page", _SAVE),
    _TEXT + rb"<\?xml": ("an XML document", _SAVE),
    rb"%PDF-": ("a PDF document", _SAVE),
    rb"\x89PNG|\xff\xd8\xff": ("a picture and not text", _SAVE),
    rb"SQLite format 3\0": ("a SQLite database", _SAVE),
    rb".{4}Standard (?:Jet|ACE) DB": ("a Microsoft Access database", _SAVE),
    rb"RD[XA][23]\n|X\n\0\0\0[\x02\x03]": ("an R data file", _SAVE),
    rb"ARROW1\0|FEA1.?\0": ("an Arrow or Feather file", _SAVE),
    rb"ORC.{0,8}[\0-\x08]": ("an ORC file", _SAVE),
    rb"Obj\x01": ("an Avro file", _SAVE),
    rb"\x89HDF": ("an HDF5 file", _SAVE),
    rb"MATLAB \d\.\d MAT": ("a MATLAB file", _SAVE),
    rb"\x89WOODLOT": ("a model's bundle", "Send it to POST /v1/models/import."),
    rb"\x93NUMPY": ("a NumPy array", _SAVE),
    rb"\x80[\x02-\x05]": ("a Python pickle", _SAVE),
    rb"\x03.[\x01-\x0c][\x01-\x1f].{8}\0\0": ("a dBase file", _SAVE),
    _SAS + rb"\x63": ("a SAS catalogue", "Send the .sas7bdat file."),
    rb"\*\*COMPRESSED\*\*": ("a SAS CPORT file", "Send the .sas7bdat file, or an XPORT one."),
}


def start_of(file: IO[bytes]) -> bytes:
    """A file's first bytes. The file is left at its start."""
    file.seek(0)
    start = file.read(START)
    file.seek(0)
    return start


def format_of(start: bytes) -> Format | None:
    """The format of an unpacked file that starts with these bytes, or None for delimited text."""
    if start.startswith(codecs.BOM_UTF16_LE):  # As PowerShell writes any text.
        start = start.decode("utf-16", "replace").encode()
    for signature, found in (*_BINARY.items(), (_JSON, JSON)):
        if re.match(signature, start, re.DOTALL):
            return found
    for signature, (what, advice) in _UNREAD.items():
        if re.match(signature, start, re.DOTALL):
            raise unsupported(what, advice)
    return None


def unsupported(what: str, advice: str = _SAVE) -> Invalid:
    """The refusal of a format that is known, but not read."""
    return Invalid("unreadable_file", f"The file is {what}. Woodlot does not read that. {advice}")


def is_packed(start: bytes) -> bool:
    """Whether a file that starts with these bytes may be compressed, and so may expand greatly."""
    return _ANY_PACKED.match(start) is not None
