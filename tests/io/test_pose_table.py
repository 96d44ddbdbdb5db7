"""Pose tables and calibration files, in the forms in which people and programs save them."""

import re

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import dare
from dare.io import read_poses
from dare.io.calibration_file import read_calibration
from dare.io.tables.table import read_text
from tests.io import files
from tests.io.files import CALIBRATION, COUNT, MATRIX_NAMES, PROBE, TIMES_S, TRUTH, assert_placed, refusal

TURNS, XYZ = Rotation.from_matrix(PROBE[:, :3, :3]), PROBE[:, :3, 3]
WXYZ, XYZW = files.quaternion_rows(PROBE), files.quaternion_rows(PROBE, scalar_first=False)
DEGREES = np.c_[XYZ, TURNS.as_euler("xyz", degrees=True)]
RADIANS = np.c_[XYZ, TURNS.as_euler("ZYX")]


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    return files.folder(tmp_path_factory.mktemp("images"))


@pytest.fixture
def table(tmp_path):
    return lambda header, rows, **more: files.table(tmp_path / "t.csv", header and header.split(","), rows, **more)


@pytest.mark.parametrize(
    ("header", "rows", "options"),
    [
        (",".join(MATRIX_NAMES), PROBE.reshape(-1, 16), {}),
        (",".join(MATRIX_NAMES[::-1]), PROBE.reshape(-1, 16)[:, ::-1], {}),
        (",".join(f"T{r}{c}" for r in "123" for c in "1234"), PROBE[:, :3].reshape(-1, 12), {}),
        (",".join(f"m{n}" for n in range(16)), PROBE.reshape(-1, 16), {}),
        (",".join(map(str, range(16))), PROBE.reshape(-1, 16), {}),
        (
            "tx,ty,tz," + ",".join(f"r{r}{c}" for r in "123" for c in "123"),
            np.c_[XYZ, PROBE[:, :3, :3].reshape(-1, 9)],
            {},
        ),
        (None, PROBE.reshape(-1, 16), {}),
        (None, PROBE.swapaxes(1, 2).reshape(-1, 16), {}),
        (None, PROBE.reshape(-1, 4), {}),
        (None, np.c_[TIMES_S, PROBE[:, :3].reshape(-1, 12)], {}),
        (None, np.c_[TIMES_S, XYZW], {"quaternion": "xyzw"}),
        (None, np.roll(WXYZ, 4, axis=1), {"quaternion": "wxyz"}),
        (None, DEGREES, {"pose_columns": "x,y,z,rx,ry,rz", "euler": "xyz"}),
        ("x,y,z,qw,qx,qy,qz", WXYZ, {}),
        ("x,y,z,vel_x,vel_y,vel_z,qw,qx,qy,qz", np.c_[XYZ, -XYZ, WXYZ[:, 3:]], {}),
        ("Tx,Ty,Tz,Q0,Qx,Qy,Qz", WXYZ, {}),
        ("posX,posY,posZ,rotX,rotY,rotZ,rotW", XYZW, {}),
        ("x,y,z,q1,q2,q3,q4", XYZW, {"quaternion": "xyzw"}),
        ("x_m,y_m,z_m,quat_w,quat_x,quat_y,quat_z", WXYZ / [*[1000] * 3, *[1] * 4], {}),
        ("X [cm],Y [cm],Z [cm],QW,QX,QY,QZ", WXYZ / [*[10] * 3, *[1] * 4], {}),
        (
            ",".join([f"field.pose.position.{a}" for a in "xyz"] + [f"field.pose.orientation.{a}" for a in "xyzw"]),
            XYZW / [*[1000] * 3, *[1] * 4],
            {"length_unit": "m"},
        ),
        ("x,y,z,euler_x,euler_y,euler_z", DEGREES, {"euler": "extrinsic-xyz"}),
        ("x,y,z,roll,pitch,yaw", DEGREES, {"euler": "ZYX"}),
        ("x,y,z,yaw_rad,pitch_rad,roll_rad", RADIANS, {"euler": "ZYX"}),
        ("x,y,z,angle1,angle2,angle3", np.c_[XYZ, TURNS.as_euler("ZYZ", degrees=True)], {"euler": "ZYZ"}),
        ("x,y,z,rx,ry,rz", np.c_[XYZ, TURNS.as_rotvec()], {"euler": "rotvec", "angle_unit": "rad"}),
    ],
)
@pytest.mark.parametrize("delimiter", [",", " "])
def test_every_form_gives_the_same_poses(table, header, rows, options, delimiter):
    assert_placed(read_poses(table(header, rows, delimiter=delimiter), calibration=CALIBRATION, **options))


def grouped(text, marks):
    return re.sub(r"-?\d+\.\d+", lambda n: f"{float(n[0]):,.9f}".translate(str.maketrans(",.", marks)), text)


SAVED_AGAIN = {
    "tabs": lambda text: text.replace(",", "\t"),
    "aligned": lambda text: text.replace(",", "  \t "),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "quoted decimal commas": lambda text: re.sub(r"(-?\d+)\.(\d+)", r'"\1,\2"', text),
    "thousands": lambda text: grouped(text.replace(",", ";"), ".,"),
    "thin thousands": lambda text: grouped(text.replace(",", "\t"), "\u202f,"),
    "title": lambda text: f"Scan 3 of the left leg, taken on Monday,,\nRate,20\n\n{text}",
    "empty rows and a footer": lambda text: text.replace("\n", "\n,,,\n\n") + "End of export\n",
    "comments": lambda text: f"# made by a script\n# {text}# 1,2\n",
    "upper case": str.upper,
    "units row": lambda text: text.replace("\n", "\ns,mm,mm,mm,,,,\n", 1),
    "units twice": lambda text: text.replace("time", "time_s").replace("\n", "\ns,mm,mm,mm,-,-,-,-\n", 1),
    "totals": lambda text: text + "Total,1,2,3,4,5,6,7\n",
    "padding": lambda text: re.sub(r"(?m)^(?=.)", ",", text.replace(",", " , ").replace("\n", ",\n")),
    "header twice": lambda text: re.sub(r"(?m)^(?=100\.3)", text.split("\n")[0] + "\n", text),
    "newest first": lambda text: "\n".join([text.split("\n")[0], *text.split("\n")[:0:-1]]),
    "typographic minus": lambda text: text.replace("-", "\u2212"),
    "excel's hint": lambda text: "sep=;\r\n" + text.replace(",", ";").replace("\n", "\r\n"),
    "rows that end in a semicolon": lambda text: re.sub(r"(?<=\d)\n", ";\n", text),
    "utf-16 without a mark": lambda text: text.encode("utf-16-le"),
    "old mac": lambda text: text.replace("\n", "\r"),
    "utf-16": lambda text: text.encode("utf-16"),
    "bom": lambda text: text.encode("utf-8-sig"),
    "cp1252": lambda text: f"Größe in µm, 20°\n{text}".encode("cp1252"),
}


@pytest.mark.parametrize("change", SAVED_AGAIN)
def test_a_table_saved_again_gives_the_same_sweep(images, table, change):
    path = table("time,x,y,z,qw,qx,qy,qz", np.c_[TIMES_S, WXYZ])
    saved = SAVED_AGAIN[change](path.read_text())
    path.write_bytes(saved if isinstance(saved, bytes) else saved.encode())
    sweep = dare.read_sweep(images, poses=path, calibration=CALIBRATION)
    assert_placed(sweep)
    np.testing.assert_allclose(sweep.timestamps_s, TIMES_S)


@pytest.mark.parametrize(
    ("name", "times"),
    [
        ("timestamp", TIMES_S * 1e3),
        ("time (ms)", TIMES_S * 1e3),
        ("%time", TIMES_S * 1e9),
        ("Time", [f"00:01:{time - 60:06.3f}" for time in TIMES_S]),
        ("time", [f"1970-01-01T00:01:{time - 60:06.3f}Z" for time in TIMES_S]),
    ],
)
def test_times_become_seconds(images, table, name, times):
    path = table(f"{name},x,y,z,qw,qx,qy,qz", [[time, *row] for time, row in zip(times, WXYZ.tolist(), strict=True)])
    np.testing.assert_allclose(dare.read_sweep(images, poses=path, pixel_mm=0.2).timestamps_s, TIMES_S)


@pytest.mark.parametrize(
    ("header", "rows", "options", "way_out"),
    [
        ("x,y,z,q0,q1,q2,q3", WXYZ, {}, "--quaternion"),
        (None, WXYZ, {}, "--quaternion"),
        ("x,y,z,qx,qy,qz,qw", WXYZ, {"quaternion": "wxyz"}, "give the order xyzw"),
        ("frame,x,y,z,qw,qx,qy,qz", np.c_[np.arange(250, 262) % 256, WXYZ], {}, "falls from 255 to 0 at pose 7"),
        ("time,x,y,z,qw,qx,qy,qz", np.c_[TIMES_S % 100.32, WXYZ], {}, "the time falls from 100.3 to 0.03"),
        ("x,y,z,roll,pitch,yaw", DEGREES, {}, "--euler"),
        ("x,y,z,yaw,pitch,roll", RADIANS, {"euler": "ZYX"}, "--angle-unit"),
        (None, DEGREES, {"euler": "xyz"}, "--pose-columns"),
        ("x,y,z,tip_x,tip_y,tip_z,qw,qx,qy,qz", np.c_[XYZ, WXYZ], {}, "--pose-columns"),
        ("x,y,z", XYZ, {}, "do not make a pose"),
        ("x_m,y_m,z_m,qw,qx,qy,qz", WXYZ, {"length_unit": "mm"}, "different units"),
        ("x,y,z,qw,qx,qy,qz", np.c_[XYZ, XYZ, TIMES_S], {}, "length"),
        ("x,y,z,qw,qx,qy,qz", WXYZ * [*[1000] * 3, *[1] * 4], {}, "units"),
        ("x,y,z,qw,qx,qy,qz", [[str(v).replace(".", ",") for v in row] for row in WXYZ], {}, "semicolons"),
    ],
)
def test_what_is_ambiguous_is_asked_for(images, table, header, rows, options, way_out):
    assert way_out in refusal(images, poses=table(header, rows), calibration=CALIBRATION, **options)


@pytest.mark.parametrize("cell", ["nan", "inf", "", "#VALUE!", "1O.5"])
def test_a_bad_cell_is_named_or_skipped_on_request(images, table, cell):
    rows = WXYZ.tolist()
    rows[4][1] = cell
    options = {"poses": table("x,y,z,qw,qx,qy,qz", rows), "calibration": CALIBRATION}
    assert "line 6, y is" in refusal(images, **options)
    assert_placed(dare.read_sweep(images, skip_bad=True, **options), np.delete(TRUTH, 4, 0))


@pytest.mark.parametrize(
    "text",
    [
        "\n".join(map(files.words, CALIBRATION)),
        "\n".join(map(files.words, CALIBRATION[:3])),
        files.words(CALIBRATION),
        "# Image to probe, 5 cm depth\n\n" + "\n".join(files.words(row).replace(" ", ", ") for row in CALIBRATION),
        "Probe 2 at 5 cm;;;\r\n"
        + "\r\n".join(files.words(row).replace(" ", ";").replace(".", ",") for row in CALIBRATION),
        "\n".join(map(files.words, CALIBRATION.T)),
        str(CALIBRATION.tolist()),
        repr(CALIBRATION),
        "T = [" + "; ".join(map(files.words, CALIBRATION)) + "];",
        "; ".join(map(files.words, CALIBRATION)) + ";",
        ";\n".join(map(files.words, CALIBRATION)) + ";\n",
        ";\n".join(files.words(row).replace(" ", ", ") for row in CALIBRATION) + ";",
        files.words(CALIBRATION) + ";",
    ],
)
def test_a_calibration_as_it_is_typed_or_printed(tmp_path, text):
    (tmp_path / "c.txt").write_text(text)
    np.testing.assert_allclose(read_calibration(tmp_path / "c.txt"), CALIBRATION, atol=1e-6)


def test_a_table_with_a_few_bytes_changed_never_crashes(images, table):
    path = table("frame,time,x,y,z,qw,qx,qy,qz", np.c_[np.arange(COUNT), TIMES_S, WXYZ].round(4))
    whole, rng, read = path.read_bytes(), np.random.default_rng(0), 0
    for _ in range(150):
        data = np.frombuffer(whole, np.uint8).copy()
        data[rng.integers(len(data), size=2)] = rng.choice(list(b'0919,;.:"e- \n\0\xff'), 2)
        path.write_bytes(data.tobytes())
        try:
            read += np.isfinite(dare.read_sweep(images, poses=path, pixel_mm=0.2, mask=None).image_to_world).all()
        except dare.DareError:
            continue
    assert 0 < read < 150


@pytest.mark.parametrize("seed", range(3))
def test_valid_utf8_is_never_taken_for_another_encoding(tmp_path, seed):
    rng, path = np.random.default_rng(seed), tmp_path / "t.csv"
    for _ in range(100):
        text = "".join(rng.choice([*"0123456789,.\n" * 4, "calf", " ", *"\u2212\u2212°éß左"], rng.integers(2, 200)))
        path.write_text(text, encoding="utf-8", newline="")
        assert read_text(path, "table", 10_000) == text.replace("\u2212", "-")


def test_three_decimals_after_a_comma_are_not_thousands(table):
    path = table("x,y,z,rx,ry,rz", [["120,500", "-45,250", "300,125", "25,000", "-40,000", "70,000"]], delimiter=";")
    assert read_poses(path, pixel_mm=0.2, euler="xyz")[0, :3, 3].tolist() == [120.5, -45.25, 300.125]


@pytest.mark.parametrize(("rows", "cause"), [(CALIBRATION[:, :3], "line 1 has 3"), (CALIBRATION[1:], "only two rows")])
def test_a_calibration_that_lacks_a_row_or_a_column_is_refused(table, rows, cause):
    with pytest.raises(dare.DareError, match=cause):
        read_calibration(table(None, rows))


@pytest.mark.parametrize(("before", "after"), [("23:59:59", "00:00:00"), ("59:59", "00:00")])
def test_a_clock_may_pass_midnight_or_the_hour(images, table, before, after):
    times = [f"{before if ms < 1000 else after}.{ms % 1000:03d}" for ms in range(700, 1300, 50)]
    path = table("time,x,y,z,qw,qx,qy,qz", [[time, *row] for time, row in zip(times, WXYZ.tolist(), strict=True)])
    sweep = dare.read_sweep(images, poses=path, calibration=CALIBRATION)
    assert_placed(sweep)
    np.testing.assert_allclose(np.diff(sweep.timestamps_s), 0.05)


@pytest.mark.parametrize(
    ("names", "parts"),
    [
        ("header.stamp.sec,header.stamp.nanosec", lambda ns: divmod(ns, 10**9)),
        ("/probe/header/stamp/nsec,/probe/header/stamp/sec", lambda ns: divmod(ns, 10**9)[::-1]),
        ("secs,nsecs", lambda ns: divmod(ns, 10**9)),
        ("tv_sec,tv_usec", lambda ns: divmod(ns // 1000, 10**6)),
        ("time_sec,time_nsec", lambda ns: (ns // 10**9, ns)),
        ("time_sec,time_nsec", lambda ns: (ns / 1e9, ns % 10**9)),
    ],
)
def test_a_time_may_come_in_two_columns(tmp_path, images, table, names, parts):
    times_ns = [1_700_000_000_700_000_000 + 25_000_000 * tick for tick in range(2 * COUNT)]
    poses = table(
        f"{names},x,y,z,qw,qx,qy,qz",
        [[*map(str, parts(ns)), *row] for ns, row in zip(times_ns, WXYZ.repeat(2, 0).tolist(), strict=True)],
    )
    frame_times = files.table(tmp_path / "f.csv", names.split(","), [[*map(str, parts(ns))] for ns in times_ns[::2]])
    sweep = dare.read_sweep(images, poses=poses, frame_times=frame_times, calibration=CALIBRATION)
    assert_placed(sweep)
    np.testing.assert_allclose(sweep.timestamps_s - 1_700_000_000, 0.7 + 0.05 * np.arange(COUNT), atol=1e-6)


def test_rows_in_any_order_follow_their_times(images, table):
    rows = np.random.default_rng(0).permutation(np.c_[TIMES_S, WXYZ])
    assert_placed(dare.read_sweep(images, poses=table("time,x,y,z,qw,qx,qy,qz", rows), calibration=CALIBRATION))


def test_an_identity_far_off_the_path_is_a_lost_pose_and_one_on_it_is_not(tmp_path, images):
    lost = PROBE.copy()
    lost[[0, 5]] = np.eye(4)
    scan = files.mha(tmp_path / "a.mha", files.frame_fields(ProbeToTracker=lost))
    for sweep in (
        dare.read_sweep(images, poses=lost, calibration=CALIBRATION),
        dare.read_sweep(scan, calibration=CALIBRATION),
    ):
        assert_placed(sweep, np.delete(TRUTH, [0, 5], 0))
    relative = (np.linalg.inv(PROBE[0]) @ PROBE).round(9)
    assert_placed(dare.read_sweep(images, poses=relative, calibration=CALIBRATION), relative @ CALIBRATION)
