"""A ready-made redactor."""

import re

_KEY = re.compile(
    r"""(?:(?<![A-Za-z0-9])|(?<=\\[nt]))(?:
        sk-(?=[\w-]{0,200}[A-Z\d])[\w-]{16,}       # OpenAI, Anthropic and many that copy them
        | [sr]k_(?:live|test)_\w{16,}              # Stripe
        | (?:AKIA|ASIA)[A-Z\d]{16}                 # AWS
        | gh[pousr]_\w{30,} | github_pat_\w{30,} | glpat-[\w-]{20,}
        | xox[abeprs]-[\w-]{10,}                   # Slack
        | AIza[\w-]{35}                            # Google
        | (?:hf|gsk|npm)_[A-Za-z\d]{30,}
        | xapp-\d-[\w-]{20,} | (?<=hooks\.slack\.com/services/)[\w/]{20,}
        | ya29\.[\w-]{20,} | GOCSPX-[\w-]{20,}     # Google's OAuth
        | (?:whsec|r8|shpat|shpss|sbp|lin_api|ntn|do[opr]_v1|lsv2_(?:pt|sk))_(?=[A-Za-z]{0,99}\d)[A-Za-z\d]{24,}\w*
        | (?:xai|pplx|tvly|tvly-dev|m0)-(?=[A-Za-z]{0,99}\d)[A-Za-z\d]{30,}
        | pypi-AgE[\w-]{40,} | (?:dckr_pat|sb_secret)_[\w-]{20,} | hvs\.[\w-]{24,} | dapi[a-f\d]{32}
        | SG\.[\w-]{20,24}\.[\w-]{39,}              # SendGrid
        | AGE-SECRET-KEY-1[A-Z\d]{50,}
        | (?<![_-])eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8,}   # a JSON Web Token
        | (?<=[Aa]uthorization:\ (?:Basic|[Tt]oken)\ )[\w+/-]{12,}=*
        | (?<=[Bb]earer\ )[\w.~+/-]{20,}=*
    )
    | -----BEGIN\ [A-Z ]{0,20}PRIVATE\ KEY(?:\ BLOCK)?-----
      (?!["'`](?!.{0,40}[A-Za-z\d+/]{32}))         # code that only names the heading
      .*?(?:-----END\ [A-Z ]{0,20}PRIVATE\ KEY(?:\ BLOCK)?-----|\Z)""",
    re.VERBOSE | re.ASCII | re.DOTALL,
)
# Looking ahead tries every start, so that a number before or after a card does not hide it.
_CARD = re.compile(
    r"(?:(?<![\dA-Za-z])|(?<=\\[nt]))(?<!\d\.)"
    r"(?=([2-6]\d{3}(?:\d{10,15}|([ .\u00a0-])(?:\d{4}\2\d{4}\2\d{4}|\d{6}\2\d{4,5})))(?![\dA-Za-z]))"
)
# The password in an address, or after curl's -u. It may itself hold an @, so the last one ends it.
_LOGIN = re.compile(
    r"""(://[^\s:/@"'\\]{0,100}:)(?!\d+[,;?])([^\s/"'\\]{1,200})(?=@[\w\[$])"""
    r"""|(\bcurl\ [^\n]{0,200}?(?<=\ )(?:-u|--user)\ ["']?[\w.@-]{1,100}:)([^\s"'\\]{1,200})"""
)
# A secret that stands apart from its name: after a flag, in a list of arguments, in XML, or in Kubernetes' `env`.
_SECRET_NAME = r"[\w-]{0,40}(?i:pass(?:word|wd)|secret|token|api[_-]?key)"
_APART = re.compile(
    rf"""(\b(?:mysql\w{{0,9}}|mariadb)\ (?:[^\n|;&]{{0,200}}?\ )?-p["']?
        | \b(?:sshpass|(?:docker|podman|az)\ login(?:\ [^\n|;&]{{0,200}}?)?)\ -p\ ?["']?
        | ["']--{_SECRET_NAME}\\?["'],\ ?\\?["'](?!-)
        | <{_SECRET_NAME}>
        | \bname:\ ["']?{_SECRET_NAME}["']?(?:\s|\\n){{1,40}}value:\ ["']?
    )([^\s"'\\<]{{4,200}})""",
    re.VERBOSE,
)
# A value that is given to a name which says that it is secret: in a shell, a .env file, YAML, JSON, code or a URL.
_ASSIGNED = re.compile(
    r"""(?P<name>(?i:pass(?:word|wd|phrase)|(?<=[_;])(?:pass|pwd)|secret(?:_key_base)?|token
            |(?:api|secret|access|private|account|auth|client|encryption|signing|master)[_-]?key(?:-data)?)
            |(?<!PUBLIC)_KEY)
        (?P<sign>\\?["']?\]?[ \t]{0,20}(?:(?::\ str\ )?=>?|:=?)[ \t]{0,20}|\ (?=\S))
        (?:(?P<quote>\\?["'])(?P<quoted>[^\n"'\\]{4,4096})(?=\\?["'])|(?P<bare>[^\s"'`\\,;&()\[\]{}<>=]{4,4096}=*))""",
    re.VERBOSE,
)
_FLAG = re.compile(r"(?:\A|\s)--[\w-]*\Z")
#: What stands in for a secret, or says where it is kept.
_PLACEHOLDER = re.compile(
    r"[$<{\[%~]|\.{0,2}/[a-z_.]+(?:/|\Z)|\w+://|(?i:your|example|placeholder|redacted|x{4}|(?:true|false|null|none)\Z)"
    r"|[*.…]+\Z|.*(?:\.\.\.|\$\{|\{\w*\})|[A-Z][A-Z\d]*(?:_[A-Z\d]+)+\Z"
)
_DOTTED_NAME = re.compile(r"[A-Za-z_]\w{0,30}(?:(?:\??\.|::|->)[A-Za-z_]\w{0,30})+!?")
#: A name as programmers write them: words in snake_case or camelCase, with a number here and there.
_WORDS = re.compile(r"(?:V\d)?(?:[_-]?(?:[A-Z]?[a-z]{2,}+|[A-Z]{2,}+)(?:\d{1,3}+)?+)++")


def redact_secrets(text: str) -> str:
    """Replace API keys, private keys, secrets in addresses and settings, and card numbers that pass the Luhn check."""
    text = _KEY.sub("[API key]", text)
    text = _LOGIN.sub(_without_password, text)
    text = _APART.sub(_without_password, text)
    text = _without_assigned(text)
    parts, end = [], 0
    for match in _CARD.finditer(text):
        if match.start() >= end and _passes_luhn(match[1]):
            parts += [text[end : match.start()], "[card number]"]
            end = match.end(1)
    return "".join([*parts, text[end:]])


def _without_password(login: re.Match[str]) -> str:
    before, password = filter(None, login.groups())
    return login[0] if _PLACEHOLDER.match(password) else f"{before}[secret]"


def _without_assigned(text: str) -> str:
    kept, kept_from, position = [], 0, 0
    while assigned := _ASSIGNED.search(text, position):
        value = "quoted" if assigned["quoted"] else "bare"
        position = assigned.end()
        if _is_secret(assigned):
            kept += [text[kept_from : assigned.start(value)], "[secret]"]
            kept_from = position
        elif assigned["quoted"] or assigned["sign"] == " ":  # what was taken for a value may hold an assignment
            position = assigned.start(value)
    return "".join([*kept, text[kept_from:]])


def _is_secret(assigned: re.Match[str]) -> bool:
    """Whether the value is the secret itself, and not code, a label or a placeholder."""
    name, sign, value = assigned["name"], assigned["sign"], assigned["quoted"] or assigned["bare"]
    is_password = name.lower().startswith("p") and "key" not in name.lower()
    is_flag = sign == " " and _FLAG.search(assigned.string[max(assigned.start() - 30, 0) : assigned.start()])
    is_a_type = sign.strip() == ":" and assigned.string.startswith(("<", " = ", " | "), assigned.end())
    is_code = is_a_type or assigned.string.startswith(("(", "["), assigned.end())
    if (sign == " " and not is_flag) or is_code or _PLACEHOLDER.match(value):
        return False
    has_digits = any(map(str.isdigit, value))
    is_words = bool(_WORDS.fullmatch(value))
    looks_random = len(value) >= 12 and value.isascii() and " " not in value and not is_words
    looks_random = looks_random and (has_digits or (len(value) >= 20 and value.isalpha()))
    is_environment = name.isupper() and sign == "="
    if assigned["bare"] and _DOTTED_NAME.fullmatch(value):
        return False
    if name == "_KEY":  # most such constants name a place in a cache or a dict
        return looks_random and len(value) >= 20 and ":" not in value
    if is_environment:
        return is_password or not value.isdigit()
    if not is_password:
        is_literal = (
            bool(assigned["quoted"]) or "-" in name or sign.strip() == ":"
        )  # a variable's name stands after "="
        is_one_word = has_digits and len(value) >= 8 and value.isascii() and value.isalnum() and not value.isdigit()
        is_mixed = value != value.lower() or name.lower() != "token"  # a parser's tokens are words such as "float128"
        is_a_constant = has_digits and len(value) >= 8 and name.isupper() and not is_words
        return looks_random or is_a_constant or (is_literal and is_one_word and is_mixed)
    if assigned["quoted"]:  # a form's label or error is words about a password
        is_label = not has_digits and (" " in value or value.istitle() or not value.isascii())
        return not is_label and not (is_words and "pass" in value.lower() and not has_digits)
    is_variable = is_words and ("_" in value or "pass" in value.lower() or " =" in sign)
    return not is_variable and (has_digits or bool(re.search(r"[!@#%^*]\w|\w[@#%^*]", value)))


def _passes_luhn(number: str) -> bool:
    digits = [int(digit) for digit in reversed(number) if digit.isdigit()]
    return (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0
