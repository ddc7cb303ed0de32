from datetime import datetime
from types import SimpleNamespace

import pytest
from helpers import write

from gluon_models import UserError
from gluon_models.events.allow_list import AllowList, access, get_entry_format
from gluon_models.events.allow_list.entries import ENTRY_FORMATS
from gluon_models.events.allow_list.permits import read_permits

A, B, C = "京A12345", "沪BD12345", "粤B00000"
CANDIDATES = (A, B, C, "京A12346", "京A1234", "津A12345", "沪BD1234", "京A123456", "京A123452")


def load_list(directory, content, entry_format=ENTRY_FORMATS["plates"]):
    return AllowList([write(directory / "list.csv", content)], entry_format)


def get_allowed(allow_list):
    return [text for text in CANDIDATES if text in allow_list]


@pytest.mark.parametrize(
    "content",
    [
        f"{A}\n{B}",
        f"{A}\r{B}\r",
        f"\ufeff京a·12345 \r\n\r\n沪Ｂ－Ｄ１２３４５\r\n# {C},Sold\r\n",
        f'Gate 1\n\nowner;车牌;note\nLi;"京A 12345";"sold, {C}"\n;;\nWu;沪B.D12345;was {C}\n',
        f'1\t="{A}"\n2\t{B}\u200b\n',
        f"1. 京A 12345 2号楼\n{B}（in place of {C}）\nnobody # {C}\nstolen: {C}",
        f"{A}(2)\n{B} # added 2026-01-05, {C}\nLi # ,{C}",
        f"3#楼,{A}\n4#101,{B}\n5,#{C}\n6#,{C}",
        f"{A}#{C}\n{B},#,{C}",
        f'plate,note\n{A},"stolen: {C}"\n{B},"two lines:\n{C}"\n,{C}',
        f"old_plate,plate\n{C},{A}\n,{B}\n京A12346,",
        f"Kennzeichen;Status\n{A};OK\n{B};Active\n{C};blocked",
        f"#,plate,status\n1,{A},allowed\n2,{B},yes # checked\n3,{C},pending\n4,京A12346,\n5,津A12345,on leave",
        f"# plate,allowed\n{A},TRUE\n{B},1\n{C},0",
        f"车牌号,住址,备注,状态\n{A},3#楼,业主，长住,正常\n{B},,,启用\n{C},5#楼,,停用",
        f"plate,is_blocked\n{A},\n{B},no\n{C},x\n京A12346,✓",
        f"plate,status\n{A},active\n{B},active\n{C},active\n{C},revoked",
        f"plate,valid_from,valid_until\n{A},2020/1/2,9999-12-31\n{B},,长期\n{C},,2020年1月2日\n京A12346,29990101,",
        f"plate,Expiry date\n{A},2020-01-01\n{A},2999-01-01 08:00\n{B}\n{C}，Li\n京A12346,,shifted",
        f"plate,owner,phone,added\n{A},3-2-1001,010-1234-5678,2020-01-02\n{B},Jan,1380013,1/2/2020\n{C},Wu (banned)",
        f"{A}\n{B}\n{C} blocked\n京A12346,黑名单\n津A12345 # stolen",
    ],
)
def test_only_valid_entries_of_one_column_are_allowed(tmp_path, content):
    assert get_allowed(load_list(tmp_path, content)) == [A, B]


@pytest.mark.parametrize("cell", [f"{A} 6", f"{A}-6", f"{A}.2", f"Li: {A}", "京AI2345", "京A1234(5)"])
def test_an_ambiguous_entry_is_skipped_with_its_line_number(tmp_path, capsys, cell):
    assert get_allowed(load_list(tmp_path, f"{B}\n{cell}\n")) == [B]
    errors = capsys.readouterr().err
    assert "allows 1." in errors and "line 2 allows nobody" in errors


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (f"{A},{C}", "column 1 .* and column 2"),
        (f"car,earlier\n{A},\n{B},{C}", r"column 2 \(line 3\)"),
        (f"{A} -> {C}", "same cell"),
        (f"{A} until 2020-01-01", "same cell"),
        (f"plate,车牌\n{A},{C}", "Rename one"),
        (f"owner,old_plate\nLi,{C}", "'old_plate'"),
        (f"Blacklist\n{C}", "Blacklist"),
        (f"{A}\n\nBlocked:\n{C}", "line 3"),
        (f"plate,owner\n{A},Li\nplate,status\n{C},no", "line 3|line 4"),
        (f"{A},2020-01-01", "column 2 may restrict"),
        (f"plate,paid\n{A},1\n{C},0", "'paid' may restrict"),
        (f"plate,permit status\n{C},lapsed", "'permit status' may restrict"),
        (f"plate,valid_until\n{A},01/02/2999", "line 2 has the date '01/02/2999'"),
        (f"plate,valid_until\n{A},2999-02-30", "line 2 has the date"),
        (f'plate,note\n{A},"open\n{C},', "line 2 is not valid CSV"),
        (f"plate,owner\nLi,{A}", "no line is valid"),
        (A.encode("gbk"), "UTF-8"),
        ("鲁A12345".encode("gbk"), "no line is valid"),  # These bytes are also valid UTF-8.
        ("WJ1234X".encode("utf-16-le"), "UTF-8"),
    ],
)
def test_an_ambiguous_file_is_rejected(tmp_path, content, cause):
    with pytest.raises(UserError, match=f"list.csv: .*({cause})"):
        load_list(tmp_path, content)


def test_validity_includes_the_whole_last_day(tmp_path):
    path = write(tmp_path / "list.csv", f"plate,valid_from,valid_until\n{A},2027-01-02 08:00,2027-01-03")
    permits = read_permits(path, ENTRY_FORMATS["plates"])
    times = ["2027-01-02 07:59", "2027-01-02 08:00", "2027-01-03 23:59", "2027-01-04 00:00"]
    assert [permits.is_allowed(A, datetime.fromisoformat(time)) for time in times] == [False, True, True, False]


def test_a_blocked_row_overrides_other_lists(tmp_path):
    path = write(tmp_path / "list.csv", f"plate,status\n{C},blocked")
    assert get_allowed(AllowList([f"{A},{C}", path], ENTRY_FORMATS["plates"])) == [A]


def test_container_numbers(tmp_path):
    assert "CSQU3054383" in load_list(tmp_path, "csqu 305438-3 22G1\n", ENTRY_FORMATS["containers"])


@pytest.mark.parametrize("content", ["AB-123\nxy 99 z\n", "Gate 1\nplate,owner,old\nAB123,Li,CD456\nXY99Z,Wu,"])
def test_a_custom_reader_defines_the_entry_format(tmp_path, capsys, content):
    reader = SimpleNamespace(spec=SimpleNamespace(classes=tuple("ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-")))
    entry_format = get_entry_format(SimpleNamespace(spec=SimpleNamespace(task="plates"), reader=reader))
    allow_list = load_list(tmp_path, content, entry_format)
    candidates = ["AB-123", "XY99Z", "CD456", "PLATE", "LI", "GATE1"]
    assert [text for text in candidates if text in allow_list] == ["AB-123", "XY99Z"]
    assert "allows 2." in capsys.readouterr().err
    assert "AB123" in AllowList(["AB123,CD456"], entry_format)
    with pytest.raises(UserError, match="can't be read"):
        AllowList(["gate1.csv"], entry_format)


@pytest.mark.parametrize("content", [None, B.encode("gbk"), f"{A},{B}"])
def test_an_unreadable_list_allows_nobody_after_the_grace_period(tmp_path, monkeypatch, content):
    clock = SimpleNamespace(monotonic=lambda: 0)
    monkeypatch.setattr(access, "time", clock)
    path = write(tmp_path / "list.txt", A)
    allow_list = AllowList([path, C], ENTRY_FORMATS["plates"])
    write(path, content) if content else path.unlink()
    assert allow_list.refresh() == [] and get_allowed(allow_list) == [A, C]
    clock.monotonic = lambda: access.GRACE_SECONDS
    ((event_type, fields),) = allow_list.refresh()
    assert (event_type, fields["file"], get_allowed(allow_list)) == ("allow_list_error", str(path), [])
    assert allow_list.refresh() == []
    write(path, B)
    assert allow_list.refresh() == [("allow_list_restored", {"file": str(path)})] and get_allowed(allow_list) == [B, C]
    write(path, "")
    assert allow_list.refresh() == [] and get_allowed(allow_list) == [C]
