"""What `lacuna info` finds in files of points, and what it refuses."""

import csv
import json
import os
import struct
import subprocess
from pathlib import Path

import numpy as np
import samples
from harness import ProgramCase
from samples import INTENSITY, LABEL, TABLE, XYZ


class PointsCase(ProgramCase):
    def write(self, name, data):
        (self.directory / name).write_bytes(data.encode() if isinstance(data, str) else data)
        return name

    def info(self, *arguments):
        return json.loads(self.lacuna("info", "--json", *arguments))

    def assert_cloud(self, info, **others):
        """The sample's positions, and the given values in other columns."""
        self.assertEqual((info["points"], info["not_finite"]), (6, 0))
        self.assertEqual([info["min"], info["max"]], [XYZ.min(0).tolist(), XYZ.max(0).tolist()])
        columns = {column["name"]: column for column in info["columns"]}
        for name, values in {**dict(zip(info["position_columns"], XYZ.T)), **others}.items():
            found = [columns[name][key] for key in ("min", "max", "mean")]
            self.assertEqual(found, [values.min(), values.max(), values.mean()], name)

    def assert_refused(self, name, data, *words):
        text = self.lacuna("info", self.write(name, data), status=1)
        for word in (name, *words):
            self.assertIn(word, text)


def patched(data, offset, form, *values):
    data = bytearray(data)
    struct.pack_into(form, data, offset, *values)
    return bytes(data)


class Case(PointsCase):
    def test_public_files_give_their_counts_and_bounds(self):
        with self.data("scans/expected.tsv").open() as table:
            rows = list(csv.DictReader(table, delimiter="\t"))
        self.assertGreaterEqual(len(rows), 28)
        for row in rows:
            with self.subTest(row["file"]):
                path, flags = self.data("scans") / row["file"], []
                if "f16x5" in path.name:
                    flags = ["--columns=5", "--dtype=float16"]
                    self.assertIn(" ".join(flags), self.lacuna("info", path, status=1))
                    self.assertIn("implausible", self.lacuna("info", path, flags[0], status=1))
                info = self.info(path, *flags)
                self.assertEqual(info["rows"], int(row["points"]))
                self.assertEqual(info["points"], int(row["finite_points"]))
                # The table has 15 digits of LAS, and 9 of all else.
                digits = 15 if path.suffix == ".las" else 9
                for end in ("min", "max"):
                    expected = [float(row[f"{end}_{axis}"]) for axis in "xyz"]
                    self.assertEqual([float(f"{v:.{digits}g}") for v in info[end]], expected)

    def test_a_real_scan_with_other_columns_is_noticed(self):
        kitti = np.fromfile(self.data("scans/lidar/kitti_000008.bin"), "<f4").reshape(-1, 4)[:6000]
        sweep = np.fromfile(self.data("scans/lidar/nuscenes_sweep.pcd.bin"), "<f4").reshape(-1, 5)
        self.assert_refused("five.bin", sweep.tobytes(), "--columns=5")
        self.assert_refused("three.bin", kitti[:, :3].tobytes(), "--columns=3")
        self.assert_refused("shuffled.bin", self.random.permutation(sweep).tobytes(), "--columns=5")
        around = np.fromfile(self.data("scans/lidar/semantickitti_00_000000.bin"), "<f4").reshape(
            -1, 4
        )
        self.assert_refused("around.bin", around[:, :3].tobytes(), "--columns=3")
        self.assert_refused("around.pcd.bin", around[:124665].tobytes(), "--columns=4")
        self.assert_refused("round.bin", np.rint(kitti).astype("<f8").tobytes(), "--dtype=float64")
        self.assert_refused("four.pcd.bin", kitti.tobytes(), "--columns=4")
        self.assert_refused(
            "wide.bin", kitti.astype("<f8").tobytes(), "--columns=4 --dtype=float64"
        )
        self.assertEqual(self.info("five.bin", "--columns=5")["points"], len(sweep))

    def test_every_binary_form_gives_the_same_cloud(self):
        for name, data in samples.binary_forms().items():
            with self.subTest(name):
                others = {"scalar_Intensity" if "list" in name else "intensity": INTENSITY}
                others |= {"label": LABEL} if "label" in name else {}
                others |= {"classification": LABEL} if name.endswith(".las") else {}
                self.assert_cloud(self.info(self.write(name.upper(), data)), **others)

    def test_every_form_of_text_gives_the_same_cloud(self):
        for name, data in samples.text_forms().items():
            with self.subTest(name):
                info = self.info(self.write(name, data))
                names = [column["name"] for column in info["columns"]]
                (own,) = [n for n in names if n.lower() in ("i", "intensity", "reflectance")]
                self.assert_cloud(info, **{own: INTENSITY})

    def test_raw_files_take_any_layout_from_flags(self):
        for dtype in ("float16", "f64", ">f4"):
            wide = np.column_stack([TABLE, LABEL, LABEL]).astype(dtype.replace("f64", "f8"))
            info = self.info(
                self.write("scan.dat", wide.tobytes()), "--columns=6", "--dtype", dtype
            )
            self.assert_cloud(info, intensity=INTENSITY, column6=LABEL)
        self.assertIn("--dtype", self.lacuna("info", "scan.dat", "--dtype=real", status=1))

    def test_map_coordinates_keep_every_digit(self):
        point = [635616.3100000001, 4848977.791234567, -0.1]
        array = np.array([tuple(point)], [(axis, "f8") for axis in "xyz"])
        for name, data in {
            "a.xyz": samples.lines_of([point]),
            "a.csv": '"635.616,3100000001";4.848.977,791234567;-0,1',
            "b.csv": "635\u00a0616,3100000001;4\u202f848\u202f977,791234567;-0,1",
            "a.ply": samples.ply(array, "ascii").replace(b"double x", b"float x"),
            "a.pcd": samples.pcd(array, "binary"),
            "a.npy": samples.npy(array),
        }.items():
            self.assertEqual(self.info(self.write(name, data))["max"], point, name)

    def test_points_that_are_not_finite_are_counted(self):
        text = "nan,1,1\n1.5,2,3\n1,,1\n1,1,-inf\n#N/A,1,1\n1,1e999,1\n1,NA,1\n1,1,-1.#IND\n4,5,6\n"
        info = self.info(self.write("gaps.csv", text))
        self.assertEqual([info[key] for key in ("points", "rows", "not_finite")], [2, 9, 7])
        self.assertEqual([info["min"], info["max"]], [[1.5, 2, 3], [4, 5, 6]])
        text = ",x,y,z\n" + "".join(f"{n},,,\n" for n in range(2000)) + "2000,4,5,6\n"
        info = self.info(self.write("organised.csv", "# a camera's\n" + text))
        self.assertEqual([info["rows"], info["max"]], [2001, [4, 5, 6]])
        info = self.info(self.write("empty.npy", samples.npy(np.zeros((0, 3)))))
        self.assertEqual([info["points"], info["min"]], [0, None])

    def test_an_ambiguous_file_names_the_flag_that_settles_it(self):
        rows = XYZ.tolist()
        clean = samples.lines_of(rows)
        numbered = samples.lines_of([[n, *row] for n, row in enumerate(rows)], ",")
        for name, data, hint, flags in [
            ("index.csv", numbered, "--position-columns=2,3,4", None),
            (
                "unknown.csv",
                "nr,E,N,H\n" + numbered,
                "--position-columns",
                "--position-columns=e,n,4",
            ),
            ("twice.csv", "x,x,y,z\n" + numbered, "--position-columns", "--position-columns=2,y,z"),
            (
                "short_names.txt",
                "Nr E N H\n" + numbered.replace(",", " "),
                "--position-columns",
                "--position-columns=E,N,H",
            ),
            (
                "long_names.txt",
                "Pt Nr X Y Z\n" + numbered,
                "--position-columns",
                "--position-columns=2,3,4",
            ),
            ("batch.npy", samples.npy(np.tile(XYZ, (2, 1)).T[None]), "--transpose", None),
            (
                "two_words.txt",
                "Point ID X Y Z\n" + numbered,
                "--position-columns",
                "--position-columns=2,3,4",
            ),
            ("title.txt", "Our north yard\n" + clean, "--skip-rows", "--skip-rows=1"),
            ("remark.txt", "# format x y z\n" + samples.lines_of(TABLE), "--skip-rows=1", None),
            (
                "colours.txt",
                clean.replace(" ", "\t").replace("\n", "\t255 128 100\n"),
                "--delimiter=space",
                None,
            ),
            ("footer.txt", clean + "the end\n", "--skip-footer", "--skip-footer=1"),
            ("pandas.txt", "0 1 2\n" + clean, "--skip-rows=1", None),
            ("year.txt", "2020\n" + clean, "--skip-rows=1", None),
            ("size.txt", "3 2\n" + clean, "--skip-rows=1", None),
            ("mixed.txt", clean.replace("1.5", "1,5"), "--decimal=point", None),
            ("colons.txt", clean.replace(" ", ":"), "--delimiter", "--delimiter=colon"),
            ("wide.npy", samples.npy(np.tile(XYZ, (4, 1)).T), "--transpose", None),
        ]:
            with self.subTest(name):
                self.assert_refused(name, data, hint)
                info = self.info(name, flags or hint)
                self.assertEqual([info["min"], info["max"]], [[*XYZ.min(0)], [*XYZ.max(0)]])
        self.assert_refused("six.csv", "1,5,2,5,3,5\n", "decimal commas", "--delimiter=comma")
        self.assertEqual(self.info("six.csv", "--delimiter=comma")["max"], [1, 5, 2])
        self.assert_refused("thousands.csv", "1.250;0,5;2\n", "--decimal=comma")
        self.assertEqual(self.info("thousands.csv", "--decimal=comma")["max"], [1250, 0.5, 2])

    def test_a_zero_byte_in_text_is_refused_by_its_line(self):
        lines = ["1.5 2 3 10 20 30"] * 400
        lines[249] = "1.5 2 3 10 20\x0030"
        text = self.lacuna("info", self.write("a.txt", "\r\n".join(lines)), status=1)
        self.assertIn("line 250", text)
        self.assertNotIn(".bin", text)

    def test_a_raw_file_with_a_multiple_of_four_columns_is_noticed(self):
        angle = np.linspace(0, 6.3, 400)
        ring = [12 * np.cos(angle), 12 * np.sin(angle), self.random.normal(-1.6, 0.05, 400)]
        room = self.random.uniform(0, 3, (3, 400))
        intensity = self.random.uniform(0, 1, (1, 400))
        normals = self.random.normal(size=(3, 400))
        normals /= np.linalg.norm(normals, axis=0)
        for name, rest in {
            "normals.bin": [intensity, normals, intensity / 10],
            "padded.bin": [np.ones(400), intensity, np.zeros((3, 400))],
            "twelve.bin": [intensity, normals, intensity, 255 * room / 3, intensity],
        }.items():
            for xyz in (ring, room):
                cloud = np.vstack([xyz, *rest]).T.astype("<f4")
                flag = f"--columns={cloud.shape[1]}"
                self.assert_refused(name, cloud.tobytes(), flag)
                self.assertEqual(self.info(name, flag)["points"], 400)
                self.write("four.bin", cloud[:, :4].tobytes())
                self.assertEqual(self.info("four.bin")["points"], 400)

    def test_extra_bytes_of_las_leave_out_their_no_data_values(self):
        kinds = {"height": "<i2", "spare": "V3", "depth": "<f4", "pair": "(2,)u1", "id": "<u8"}
        extra = np.zeros(6, list(kinds.items()))
        extra["height"] = [-32768, 100, 200, -32768, 600, 300]
        extra["depth"] = [1, -9999.9, 2, 6, -9999.9, 3]
        extra["pair"] = [[255, 0], [0, 255], [1, 5], [2, 0], [3, 0], [4, 1]]
        extra["id"] = [2**63, 2**63 + 1, 0, 0, 0, 0]
        entries = [
            samples.extra_bytes(b"height", 4, 25, struct.pack("<q", -32768), [0.5] * 3, [7] * 3),
            samples.extra_bytes(b"spare", 0, 3),
            samples.extra_bytes(b"depth", 9, 1, struct.pack("<d", -9999.9), scale=[5] * 3),
            samples.extra_bytes(b"pair", 11, 1, struct.pack("<2Q", 255, 0)),
            samples.extra_bytes(b"id", 7, 1, struct.pack("<Q", 2**63 + 1)),
        ]
        whole = b"".join(entries)
        expected = {
            "height": np.array([57, 107, 307, 157]),
            "depth": np.array([1, 2, 6, 3]),
            "pair_0": np.array([0, 1, 2, 3, 4]),
            "pair_1": np.array([255, 5, 1]),
            "id": np.array([2.0**63, 0, 0, 0, 0]),
        }
        for place in (
            {"before": [whole]},
            {"after": [whole]},
            {"before": [whole, whole]},
            {"before": entries[:2], "after": entries[2:]},
        ):
            info = self.info(self.write("a.las", samples.las(4, 6, extra=extra, **place)))
            self.assert_cloud(info, **expected)

    def test_a_wrong_description_of_extra_bytes_leaves_the_points_readable(self):
        for entry, cause in [
            (samples.extra_bytes(b"width", 10), "more extra bytes than a point has"),
            (samples.extra_bytes(b"width", 31), "does not define"),
            (samples.extra_bytes(b"width", 3, 8), "scale of 0"),
        ]:
            self.write("a.las", samples.las(4, 6, extra=LABEL.astype("<u2"), before=[entry]))
            self.assert_cloud(self.info("a.las"))
            self.assertRegex(self.lacuna("info", "a.las"), f"width: .*{cause}")

    def test_damaged_text_names_its_line(self):
        clean = samples.lines_of(XYZ.tolist())
        for text, *words in [
            (clean + "1.5 2", "2 values on line 7"),
            (clean + "1.5 2 3 4", "4 values on line 7"),
            (clean + "1.5 2 x3", "'x3' on line 7"),
            ("1.5 2 x3\n" + clean, "on line 1", "--skip-rows=1"),
            ("7\n" + clean, "cut short", "promises 7"),
            ("x y\n1 2\n", "three or more numbers"),
            (TABLE.tobytes(), ".bin"),
            (clean.encode("utf-16-le"), "byte order mark", "save it as UTF-8"),
            (("\ufeff" + clean).encode("utf-16-le")[:-1], "UTF-16"),
            ("1.5 " * 5000, "4096 columns"),
        ]:
            self.assert_refused("damaged.txt", text, *words)

    def test_every_file_that_is_cut_short_is_refused(self):
        for name, data in samples.binary_forms().items():
            padding = 9 if name.endswith(".pcd") else 0
            for length in (0, 5, len(data) // 2 + 1, len(data) - padding - 7):
                with self.subTest(name=name, length=length):
                    self.assert_refused(name, data[:length])

    def test_headers_that_lie_or_pass_a_limit_are_refused(self):
        forms = samples.binary_forms()
        ply, pcd, las = forms["crlf_header.ply"], forms["organised.pcd"], forms["format6.las"]
        packed = forms["binary_compressed_label.pcd"]
        sizes = packed.index(b"compressed\n") + 11
        huge = pcd.replace(b"WIDTH 3", b"WIDTH 500000000").replace(
            b"POINTS 6", b"POINTS 1000000000"
        )

        def npy(header):
            return b"\x93NUMPY\x02\x00" + struct.pack("<I", len(header)) + header.encode()

        plain = "{'descr': '<f4', 'fortran_order': False, 'shape': (%s), }"
        for name, data, word in [
            ("a.ply", ply.replace(b"vertex 6", b"vertex 9999999999999"), "promises"),
            ("a.ply", ply.replace(b"vertex 6", b"vertex 5"), "16 bytes more"),
            ("a.ply", ply.replace(b"vertex 6", b"vertex -1"), "line 4"),
            ("a.ply", ply.replace(b"float z", b"float128 z"), "known type"),
            ("a.ply", ply.replace(b"float z", b"float w"), "--position-columns"),
            ("a.ply", b"ply\n" + b"comment\n" * 200000, "first MiB"),
            ("a.ply", forms["faces_first.ply"].replace(b"\n0 7", b"\n9999999999 7"), "too few"),
            ("a.pcd", huge, "promises 1000000000"),
            ("a.pcd", pcd.replace(b"POINTS 6", b"POINTS 5"), "WIDTH times HEIGHT"),
            ("a.pcd", pcd.replace(b"COUNT 1", b"COUNT 99999"), "4096 columns"),
            ("a.pcd", patched(packed, sizes + 4, "<I", 2**32 - 1), "cannot be"),
            ("a.pcd", patched(packed, sizes + 8, "B", 0x3F), "damaged"),
            ("a.las", patched(las, 247, "<Q", 2**63), "promises"),
            ("a.las", patched(las, 247, "<Q", 0), "but holds 6"),
            ("a.las", patched(las, 105, "<H", 12), "needs 30"),
            ("a.las", patched(las, 131, "<d", np.nan), "scale"),
            ("a.laz", patched(las, 104, "B", 0x86), "LASzip"),
            ("a.npy", npy(plain % "1000000000, 3"), "promises"),
            ("a.npy", npy(plain % "4294967296, 4294967296, 3"), "at most 1073741824"),
            ("a.npy", npy("[" * 100000), "nests"),
            ("a.npy", samples.npy(np.array([[None] * 3])), "pickled"),
            ("a.npy", samples.npy(XYZ.astype(complex)), "real numbers"),
            ("a.npy", samples.npy(XYZ[:, :2]), "at least x, y and z"),
            ("a.npz", b"PK\x03\x04", "zip archive"),
            ("a.h5", b"no such thing", "HDF5"),
            ("a.bin", "version https://git-lfs.github.com/spec/v1", "Git LFS"),
            ("a.bin", samples.lines_of(TABLE), "holds text"),
            ("a.bin", np.arange(400, dtype="<i4").tobytes(), "implausible"),
        ]:
            with self.subTest(word):
                self.assert_refused(name, data, word)

    def test_damage_that_crashes_the_hdf5_library_is_an_error(self):
        whole = (Path(__file__).parents[1] / "data/points_from_h5py.h5").read_bytes()
        self.assertEqual(self.info(self.write("a.h5", whole))["max"], [27, 28, 29])
        # HDF5 1.10 crashes on the first, and later versions may refuse it themselves.
        self.assert_refused("a.h5", patched(whole, 977, "B", 128))
        for at in self.random.choice(np.flatnonzero(np.frombuffer(whole, np.uint8)), 40):
            self.write("a.h5", patched(whole, at, "B", whole[at] ^ 128))
            done = subprocess.run(
                [os.environ["LACUNA_PROGRAM"], "info", self.directory / "a.h5"],
                capture_output=True,
                check=False,
            )
            self.assertIn((done.returncode, b"a.h5" in done.stderr), [(0, False), (1, True)], at)

    def test_names_from_files_stay_text(self):
        names = ['a"},\\u<b>', "\x1b[2J\x9b", "höhe"]
        text = "\t".join(["x", "y", "z", *names]) + "\n" + "\t".join("123456")
        self.write("names.txt", text.encode() + b"\n")
        self.assertEqual([c["name"] for c in self.info("names.txt")["columns"]][3:], names)
        self.assertIn(r"\x1b[2J\x9b: min 5", self.lacuna("info", "names.txt"))
        self.write("names.txt", text.encode("latin-1"))
        self.assertEqual(self.info("names.txt")["columns"][5]["name"], "höhe")
        name = self.write("\x1b[2J.txt", "1.5 2 3\n1 2 3\n1 2 \x1b]0;a\x07\n")
        self.assertRegex(self.lacuna("info", name, status=1), r"\\x1b\[2J.txt.*\\x1b]0;a\\x07")
