"""One small cloud in every form that is read. Each writer follows its format's own description."""

import io
import re
import struct

import numpy as np

# Multiples of 1/8 that are exact in float16, so that all forms hold the same values.
XYZ = np.array(
    [
        [1.5, -2.25, 0.125],
        [-10.5, 3.75, 2.5],
        [4.125, 0.5, -1.75],
        [12.25, -7.5, 0.375],
        [-0.625, 9.125, 5.5],
        [6.75, 1.25, -3.125],
    ]
)
INTENSITY = np.array([7, 0, 200, 31, 64, 5])
LABEL = np.array([2, 9, 2, 5, 5, 9])
TABLE = np.column_stack([XYZ, INTENSITY])
NAMES = ["x", "y", "z", "intensity"]
PLY_TYPES = {"f4": "float", "f8": "double", "u1": "uchar", "i4": "int", "u2": "uint16"}


def records(types, order="<", xyz=XYZ, intensity=INTENSITY, label=LABEL):
    """`types` maps each field's name to its NumPy code."""
    known = dict(zip([*NAMES, "label"], [*xyz.T, intensity, label]))
    array = np.ones(len(xyz), [(name, order + code) for name, code in types.items()])
    for name in types.keys() & known.keys():
        array[name] = known[name]
    return array


def lines_of(rows, delimiter=" "):
    return "".join(delimiter.join(map(str, row)) + "\n" for row in rows)


def ply(array, form, before=("", b""), after=("", b""), newline="\n"):
    """`before` and `after` are the header lines and the body of other elements."""
    fields = [f"property {PLY_TYPES[array.dtype[n].str[1:]]} {n}\n" for n in array.dtype.names]
    header = f"ply\nformat {form} 1.0\ncomment a test\n{before[0]}element vertex {len(array)}\n"
    header += "".join(fields) + after[0] + "end_header\n"
    body = lines_of(array.tolist()).encode() if form == "ascii" else array.tobytes()
    return header.replace("\n", newline).encode() + before[1] + body + after[1]


def lzf(data):
    """Runs of one byte become back references, and all else literals."""
    packed, at = b"", 0
    while at < len(data):
        run = 0
        while at > 0 and run < 8 and data[at + run : at + run + 1] == data[at - 1 : at]:
            run += 1
        packed += bytes([(run - 2) << 5, 0] if run >= 3 else [0, data[at]])
        at += run if run >= 3 else 1
    return packed


def pcd(array, form, height=1):
    types = [array.dtype[name] for name in array.dtype.names]
    header = lines_of(
        [
            ["# .PCD v0.7\nVERSION 0.7\nFIELDS", *array.dtype.names],
            ["SIZE", *(t.base.itemsize for t in types)],
            ["TYPE", *(t.base.kind.upper() for t in types)],
            ["COUNT", *(t.itemsize // t.base.itemsize for t in types)],
            ["WIDTH", len(array) // height, "\nHEIGHT", height, "\nVIEWPOINT 0 0 0 1 0 0 0"],
            ["POINTS", len(array), "\nDATA", form],
        ]
    ).encode()
    if form == "ascii":
        return header + lines_of(np.hstack(row).tolist() for row in array.tolist()).encode()
    if form == "binary":
        return header + array.tobytes() + bytes(9)
    packed = lzf(b"".join(array[name].tobytes() for name in array.dtype.names))
    return header + struct.pack("<II", len(packed), array.nbytes) + packed + bytes(9)


def extra_bytes(name, kind, options=0, no_data=b"", scale=(0, 0, 0), offset=(0, 0, 0)):
    """One entry of the record that describes them."""
    return struct.pack("<2xBB32s4x24s48x6d32x", kind, options, name, no_data, *scale, *offset)


def las(minor, form, xyz=XYZ, intensity=INTENSITY, label=LABEL, offset=(100, -50, 0), **more):
    """`extra` has an item for each point. `before` and `after` list the records that describe it."""
    size = [20, 28, 26, 34, 57, 63, 30, 36, 38, 59, 67][form]
    points = np.full((len(xyz), size), 0xE0, np.uint8)
    points[:, :12] = np.rint((xyz - offset) * 1024).astype("<i4", order="C").view(np.uint8)
    points[:, 12:14] = intensity.astype("<u2")[:, None].view(np.uint8)
    points[:, 16 if form >= 6 else 15] = label if form >= 6 else label | 0x40
    if "extra" in more:
        points = np.hstack([points, more["extra"].view(np.uint8).reshape(len(xyz), -1)])
    before, after = (
        [struct.pack(lead, b"LASF_Spec", 4, len(body)) + body for body in more.get(place, [])]
        for place, lead in (("before", "<2x16sHH32x"), ("after", "<2x16sHQ32x"))
    )
    header = bytearray({2: 227, 3: 235, 4: 375, 5: 393}[minor])
    struct.pack_into("<4s20xBB", header, 0, b"LASF", 1, minor)
    start = len(header) + sum(map(len, before))
    sizes = (len(header), start, len(before), form, points.shape[1])
    struct.pack_into("<HIIBHI", header, 94, *sizes, 0 if form >= 6 else len(xyz))
    struct.pack_into("<6d", header, 131, *[1 / 1024] * 3, *offset)
    if minor >= 4:
        struct.pack_into("<QIQ", header, 235, start + points.size, len(after), len(xyz))
    return b"".join([header, *before, points.tobytes(), *after])


def npy(array, version=None):
    stream = io.BytesIO()
    np.lib.format.write_array(stream, array, version)
    return stream.getvalue()


def binary_forms():
    """Name: bytes. Each has the intensity, and those named so have the label."""
    floats = dict.fromkeys(NAMES, "f4")
    mixed = {"label": "i4", "z": "f8", "intensity": "u1", "x": "f4", "flags": "u2", "y": "f8"}
    faces = "element face 2\nproperty list uchar int vertex_indices\nproperty uchar kind\n"
    forms = {
        "kitti.bin": TABLE.astype("<f4").tobytes(),
        "nuscenes.pcd.bin": np.column_stack([TABLE, LABEL]).astype("<f4").tobytes(),
        "crlf_header.ply": ply(records(floats), "binary_little_endian", newline="\r\n"),
        "faces_first.ply": ply(records(floats), "ascii", before=(faces, b"3 0 1 2 7\n0 7\n")),
        "faces_last.ply": ply(records(floats), "ascii", after=(faces, b"3 0 1 2 7\n\n0 7")),
        "organised.pcd": pcd(records(floats), "binary", height=2),
        "extra_label.las": las(
            4,
            3,
            extra=(2 * LABEL - 2).astype("<i2"),
            before=[extra_bytes(b"label", 4, 24, scale=(0.5, 0, 0), offset=(1, 0, 0))],
        ),
        "version_1_5.las": las(5, 6),
        "image.npy": npy(TABLE.reshape(2, 3, 4)),
        "fortran_image.npy": npy(np.asfortranarray(TABLE.reshape(2, 3, 4))),
        "records_label.npy": npy(records({**mixed, "note": "U3", "normal": "f4"}, ">")),
        "features.tensor": struct.pack("<5i", 0x33FF1101, 2, 2, 6, 4)
        + TABLE.astype("<f2").tobytes(),
    }
    for order, form in {"<": "binary_little_endian", ">": "binary_big_endian"}.items():
        body = struct.pack(order + "B3iBBB", 3, 0, 1, 2, 7, 0, 7)
        forms[f"{form}_label.ply"] = ply(records(mixed, order), form, before=(faces, body))
    listed = [struct.pack(">ffB2hff", *row[:2], 2, 8, 9, *row[2:]) for row in TABLE]
    forms["list_in_vertex.ply"] = (
        b"ply\nformat binary_big_endian 1.0\nelement vertex 6\nproperty float x\nproperty float y\n"
        b"property list uchar short views\nproperty float z\nproperty float scalar_Intensity\n"
        b"end_header\n" + b"".join(listed)
    )
    for form in ("ascii", "binary", "binary_compressed"):
        array = records({"rgb": "u4", "shape": "(3,)f4", **mixed}, "")
        forms[f"{form}_label.pcd"] = pcd(array, form)
    forms["misspelt.pcd"] = forms["binary_compressed_label.pcd"].replace(b"y_com", b"yscom")
    padded = records({"x": "f4", "y": "f4", "z": "f4", "_": "(4,)u1", "intensity": "f4"}, "")
    forms["printed_padding.pcd"] = pcd(padded, "ascii")
    forms["unprinted_padding.pcd"] = pcd(padded, "ascii").replace(b" 1.0 1.0 1.0 1.0", b"")
    for name in ("faces_last.ply", "printed_padding.pcd"):
        forms[f"decimal_commas_{name}"] = re.sub(rb"(\d)\.(\d+ )", rb"\1,\2", forms[name]).replace(
            b".0\n", b"\n"
        )
    for form in range(11):
        forms[f"format{form}.las"] = las(2 if form < 4 else 3 if form < 6 else 4, form)
    for i, code in enumerate(["<f2", ">f2", "<f4", ">f4", "<f8", ">f8"]):
        for order in "CF":
            forms[f"{order}{i}.npy"] = npy(TABLE.astype(code, order=order), (1 + i % 3, 0))
    return forms


def text_forms():
    """Name: bytes. Each has the intensity."""
    rows = [[*xyz, i] for xyz, i in zip(XYZ.tolist(), INTENSITY.tolist())]
    spaces, commas, tabs = (lines_of(rows, delimiter) for delimiter in " ,\t")
    german = lines_of(rows, ";").replace(".", ",")
    shuffled = lines_of([[f"P{n}", i, z, x, y] for n, (x, y, z, i) in enumerate(rows)], ",")
    halves = spaces.splitlines(keepends=True)
    halves = "".join(halves[:2]), "".join(halves[2:])
    forms = {
        "clean.xyz": spaces,
        "commas.csv": commas,
        "commas_and_spaces.txt": lines_of(rows, ", "),
        "tabs.txt": tabs,
        "aligned_by_tabs.txt": lines_of([["", *row] for row in rows], "\t\t"),
        "aligned_by_spaces.xyz": lines_of([[f"{v:+12.4E}" for v in row] for row in rows], " \t"),
        "fortran.txt": lines_of([[f"{v:.6E}".replace("E", "D") for v in row] for row in rows]),
        "decimal_commas.csv": german,
        "decimal_commas_and_tabs.txt": tabs.replace(".", ","),
        "decimal_commas_and_spaces.txt": spaces.replace(".", ","),
        "decimal_commas_in_quotes.csv": lines_of(
            [[f'"{v}"'.replace(".", ",") for v in row] for row in rows], ","
        ),
        "semicolons_and_points.csv": lines_of(rows, ";"),
        "trailing_delimiter.csv": "x,y,z,intensity,\n" + commas.replace("\n", ",\n"),
        "crlf.csv": ("X,Y,Z,Intensity\n" + commas).replace("\n", "\r\n"),
        "cr.txt": spaces.replace("\n", "\r"),
        "no_last_newline.txt": spaces.rstrip(),
        "comments.xyz": f"# made 2020\n% 1 2 3\n{halves[0]}  // more\n{halves[1].rstrip()} # last",
        "title.txt": "Scan of the yard\nTaken 12 March, 2020\n\n" + spaces,
        "title_and_header.csv": "Yard, north side\nx,y,z,intensity\nm,m,m,\n" + commas,
        "count.pts": "6\n" + spaces,
        "two_counts.pts": f"2\n{halves[0]}4\n{halves[1]}",
        "spreadsheet.csv": "sep=;\nMy scan;;;\n6;;;\n;;;\nX [m];Y [m];Z [m];Intensity\n"
        + german.replace("\n", "\n;;;\n", 2),
        "empty_rows.txt": "\n \n" + spaces.replace("\n", "\n\n\t\n"),
        "any_order.csv": '"Name", INTENSITY ,Z,x,Y\n' + shuffled,
        "survey.csv": "id,Reflectance,Elevation,Easting,Northing\n" + shuffled,
        "numpy_header.csv": "# id i z x y\n" + shuffled,
        "cloudcompare.txt": "//X,Y,Z,Intensity\n6\n" + spaces,
        "units.txt": "x (m) y (m) z (m) intensity\n" + spaces,
        "pandas.csv": ",x,y,z,intensity\n" + lines_of([[n, *r] for n, r in enumerate(rows)], ","),
        "r.txt": '"x" "y" "z" "i"\n' + lines_of([[f'"{n + 1}"', *r] for n, r in enumerate(rows)]),
        "pandas_unnamed.csv": ",0,1,2,3\n" + lines_of([[n, *r] for n, r in enumerate(rows)], ","),
        "point_number.csv": "Point #,x,y,z,i\n"
        + lines_of([[f"Pole #{r[3]}", *r] for r in rows], ","),
        "empty_column.txt": "id\tcode\tx\ty\tz\ti\n"
        + lines_of([[r[3], "", *r] for r in rows], "\t"),
        "second_column.csv": lines_of([["", *row] for row in rows], ";"),
        "sparse_notes.csv": "x,y,z,i,a,b\n"
        + commas.replace("\n", ",,\n").replace(",,", ",tree,oak", 1),
        "camel_case.csv": "name,i,posZ,Xcoord,pos_y\n" + shuffled,
        "prose.xyz": "# x forward, y left, z up\n# the order is x y z\nScan 12 of March 2024\n"
        + spaces,
        "comment_of_four_words.xyz": "# made by our scanner\n" + spaces,
        "commented_out.csv": "id,x,y,z,i\n#7,9,9,9,9\n"
        + lines_of([[n, *r] for n, r in enumerate(rows)], ",")
        + "#8,9,9,9,9\n",
        "remark_after_header.csv": "id,i,z,x,y\n# x y z\n" + shuffled,
        "dated_title.csv": "Projekt;Hof;12.03.2024;Nord\n6\n" + german,
        "joined.txt": f"x y z i\n{halves[0]}\ufeffx y z i\n{halves[1]}",
        "minus_signs.txt": spaces.replace("-", "\u2212"),
        "bom.csv": "\ufeffx,y,z,intensity\n" + commas,
    }
    encoded = {name: text.encode() for name, text in forms.items()}
    excel = ("Höhenmodell \U0001f4cf\nx\ty\tz\tintensity\n" + tabs).replace("\n", "\r\n")
    for codec in ("utf-16-le", "utf-16-be", "utf-32-le"):
        encoded[f"{codec}.txt"] = ("\ufeff" + excel).encode(codec)
    encoded["latin-1.csv"] = ("Höhenmodell\n" + german).encode("latin-1")
    return encoded
