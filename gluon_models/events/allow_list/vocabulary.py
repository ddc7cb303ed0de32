"""The column names, status values and date formats of an allow-list. docs/allow_list.md documents them."""

import re
from datetime import datetime, timedelta
from enum import Enum

from gluon_models.events.allow_list.entries import normalize_text


class Role(Enum):
    ENTRY = "plate"
    STATUS = "status"
    BLOCKED = "blocked"
    VALID_FROM = "valid_from"
    VALID_UNTIL = "valid_until"
    NOTE = "note"


def _split_words(words: str) -> frozenset[str]:
    return frozenset(map(normalize_text, words.split()))


_COLUMN_NAMES = {
    Role.ENTRY: """plate plates plate_no plate_number license_plate licence_plate number_plate container containers
        container_no container_number 车牌 车牌号 车牌号码 号牌 号牌号码 箱号 集装箱号""",
    Role.STATUS: "status allowed allow active enabled valid access 状态 允许 是否允许 启用 是否启用 有效 是否有效",
    Role.BLOCKED: "blocked banned blacklist blacklisted revoked disabled deleted 黑名单 是否黑名单 禁用 是否禁用",
    Role.VALID_FROM: "valid_from from start start_date start_time 生效日期 生效时间 开始日期 开始时间 起始日期",
    Role.VALID_UNTIL: """valid_until valid_to until to end end_date end_time expires expires_at expiry expiry_date
        expiration expiration_date 有效期 有效期至 到期日 到期日期 到期时间 截止日期 结束日期 结束时间 失效日期""",
}
_ROLES = {name: role for role, names in _COLUMN_NAMES.items() for name in _split_words(names)}
_NOTE_NAME = re.compile("NOTE|COMMENT|REMARK|ADDED|CREATED|UPDATED|REGISTERED|备注|说明|登记|创建|更新")
RESTRICTING_NAME = re.compile("STATUS|VALID|EXPIR|UNTIL|状态|有效|到期|截止|失效")
FORMER_ENTRY_NAME = re.compile("^OLD|OLD$|FORMER|PREVIOUS|原|旧|曾用")

FALSE_VALUES = _split_words("no n false 0 否")
ALLOWING_VALUES = _split_words(
    "yes y true 1 是 allow allowed active enabled valid approved ok 允许 启用 正常 有效 白名单"
)
RESTRICTING_VALUES = FALSE_VALUES | _split_words("off pending invalid disabled 无效 待审核")
BLOCKING_WORD = re.compile(
    r"(?i)(?<![a-z])(blocked|banned|b(lack|lock)[ -]?list(ed)?|deny|denied|not allowed|revoked|expired|suspended"
    r"|inactive|cancell?ed|deleted|removed|stolen|sold)(?![a-z])|黑名单|拉黑|禁止|禁用|停用|注销|吊销|过期|作废|被盗|已售"
)
DATE_LIKE = re.compile(
    r"(?<![\d-])(\d{4}[-/.年]\d\d?[-/.月]\d\d?|(\d\d?[-/.]){2}20\d\d|\d\d?(/\d\d?/|-[A-Za-z]{3}-)(20)?\d\d)"
    r"(?![\d-])|^20\d\d[01]\d[0-3]\d$|[A-Z][a-z]{2,8}\.? (\d\d?, )?20\d\d\b"
)
_UNLIMITED_VALUES = _split_words("never permanent 长期 永久") | {""}
_DATE = re.compile(r"(\d{4})(?:[-/.年](\d\d?)[-/.月](\d\d?)日?|(\d\d)(\d\d))(?:[ T]+(\d\d?):(\d\d)(?::(\d\d))?)?")


def get_column_role(name: str) -> Role | None:
    normalized = normalize_text(name)
    return Role.NOTE if _NOTE_NAME.match(normalized) else _ROLES.get(normalized.removeprefix("IS"))


def parse_time_limit(cell: str, is_end: bool) -> datetime:
    """Return the local time in `cell`. An end date includes its whole day. Raise ValueError for other formats."""
    if normalize_text(cell) in _UNLIMITED_VALUES:
        return datetime.max if is_end else datetime.min
    if not (match := _DATE.fullmatch(cell)):
        raise ValueError(cell)
    fields = [int(field) for field in match.groups() if field]
    limit = datetime(*fields)  # type: ignore[arg-type]
    return limit + timedelta(days=1, microseconds=-1) if is_end and len(fields) == 3 else limit
