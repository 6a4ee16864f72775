import pytest

from crux_memory import redact_secrets

RANDOM = "q7Zt2Lw9Xc4Vb8Nm1Ks6Dh3Fj5Gp0RyU"


@pytest.mark.parametrize(
    ("around", "secret"),
    [
        ("export DB_PASSWORD={}\n", "tulips"),
        ("     3→PGPASSWORD={} psql", "hunter2"),
        ("AWS_SECRET_ACCESS_KEY={}", "wJ7lr/" + RANDOM),
        ("aws_secret_access_key = {}", RANDOM + "+a"),
        ("MAPS_KEY={}", RANDOM),
        ("postgres://app:{}@db:5432/app", "p@ss.w0rd"),
        ("redis://:{}@cache", "tulips"),
        ('{{"client_secret": "{}", "id": 3}}', RANDOM),
        ('{{\\"password\\":\\"{}\\"}}', "tulips"),
        ("  POSTGRES_PASSWORD: {}\n", "hunter2"),
        ("SECRET_KEY = '{}'", "django-insecure-8#k(2x!v@0q$z"),
        ("os.environ['API_TOKEN'] = '{}'", RANDOM),
        ("login --password {} --verbose", "hunter2"),
        ("the secret token={}", RANDOM),
        ("GET /v1?api_key={}&page=2", "9f86d081884c7d659a2feaa0c55ad015"),
        ("curl -s -H 'X-Api-Key: {}'", RANDOM),
        ("curl -u ann:{} localhost", "tulips"),
        ("Authorization: Basic {}", "YW5uOnR1bGlwcw=="),
        ("Server=db;Pwd={};", "Tulip5!"),
        ("AccountKey={};Suffix=x", RANDOM + "=="),
        ("cookie {}", f"eyJ{RANDOM}.eyJ{RANDOM}.{RANDOM}"),
        ("use {}", f"whsec_{RANDOM}"),
    ],
)
def test_what_coding_logs_hold_is_redacted_and_no_more(around, secret):
    redacted = redact_secrets(around.format(secret))
    assert redacted in (around.format("[secret]"), around.format("[API key]"))
    assert redact_secrets(redacted) == redacted


CODE = """
token = get_token()
token = tokens[0]
password: str
password: Argon2Hash = hashed
def login(user, password=None, api_key=api_key): ...
api_key=os.environ["OPENAI_API_KEY"]
self.password = form.password2
password = password1
max_tokens=4096, MAX_TOKEN=4096
PWD=/home/ann OLDPWD=/tmp
DB_PASSWORD=$SECRET API_KEY=${KEY} TOKEN=$(cat file) API_KEY=your-key-here API_KEY=<key>
GITHUB_TOKEN: ${{ secrets.GITHUB_TOKEN }}
{"password": "Enter your password", "token": "identifier", "pad_token": "<pad>"}
labels = {"password": "Password"}
CACHE_KEY = "user_profile_v2"
ENV_API_KEY = "OPENAI_API_KEY"
secret = base64_encoded_secret
const token = response.data.accessToken2;
if (password === "") throw new Error("the password must have 8 characters")
postgres://app:${PASSWORD}@db http://localhost:8080/a@b git@host:team/app.git
if pem.startswith("-----BEGIN RSA PRIVATE KEY-----"): load(pem)
commit 9f86d081884c7d659a2feaa0c55ad015a3bf4f1b
Forgot my password: what now?
"""


@pytest.mark.parametrize("line", CODE.strip().splitlines())
def test_ordinary_code_stays(line):
    assert redact_secrets(line) == line


@pytest.mark.parametrize(
    "text",
    [
        '{"client_secret": "Xk29fjq81Lm"}',
        "X-Api-Key: Xk29fjq81Lm",
        '["deploy", "--token", "Xk29fjq81Lm"]',
        "mysql -u root -pXk29fjq81Lm shop",
        "docker login -u ci -p Xk29fjq81Lm",
        "sshpass -p 'Xk29fjq81Lm' ssh box",
        "<password>Xk29fjq81Lm</password>",
        "- name: DB_PASSWORD\n  value: Xk29fjq81Lm",
    ],
)
def test_a_short_secret_or_one_apart_from_its_name_is_replaced(text):
    assert redact_secrets(text) == text.replace("Xk29fjq81Lm", "[secret]")


@pytest.mark.parametrize("text", ["mysql -u root -p shop", "mkdir -p build", "<password>${DB}</password>"])
def test_flags_and_placeholders_that_look_like_those_stay(text):
    assert redact_secrets(text) == text
