"""The names and words that hint at what a step does. The order of steps decides first, and these fill its gaps."""

import re


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def _pattern(text: str) -> re.Pattern[str]:
    return re.compile(text, re.IGNORECASE)


#: Verbs, in prose or in a tool's name, for steps that change nothing.
LOOKING = _words(
    "read reread see view open look inspect examine review search grep find list show get fetch browse glob scan print"
    " investigate explore study skim locate describe query lookup check verify confirm compare trace profile think ask"
    " analyze analyse diagnose identify notice observe watch wait tail cat ls todo plan recall consult measure count"
    " leer buscar revisar ver mirar consultar inspeccionar lire chercher rechercher examiner consulter regarder lesen"
    " lies suchen suche durchsuchen ansehen anschauen untersuchen prüfen ler procurar leggere cercare прочитать читать"
    " посмотреть найти искать изучить"
)
#: Wordings that start like looking and change something, as "Open it as Latin-1" does.
NOT_LOOKING = _pattern(
    r"^(?:open port|check ?out|wait (?:for|until) (?!.*(?:finish|complete|deploy|rollout|minute|second)))"
    r"|^(?:open|read)\b.* as\b|\binstead\b"
)
LOOKING_UNSPACED = _pattern(
    r"^(?:查看|阅读|读取|搜索|查找|检查|浏览|分析)|(?:読む|読んだ|検索|確認|調査|調べる)(?:する)?$|읽기|검색|확인"
)
CHANGING = _words(
    "add set use fix change update replace remove delete install restart pin raise lower clear create write edit patch"
    " increase reduce rename move switch apply kill upgrade"
)
EDITING_TOOLS = _words("edit editor write patch replace multiedit")
SHELL_TOOLS = _words("bash shell sh terminal exec command powershell zsh")

LOOKING_PROGRAMS = _words(
    "cat ls ll grep rg ag find fd head tail less more wc pwd which whereis echo printf stat file tree du df ps top free"
    " printenv diff sed awk nl jq sort uniq cut lsof ss netstat journalctl dmesg whoami id uname date sleep cd man"
    " true get-content get-childitem select-string"
)
#: Programs whose subcommand says whether they change anything.
SUBCOMMANDED = _words(
    "git kubectl docker podman systemctl helm terraform pip npm yarn apt brew aws gcloud gh go openssl"
)
LOOKING_SUBCOMMANDS = _words(
    "status log logs diff show blame grep get describe list ls ps top inspect freeze view history search info images"
    " outdated why events x509 s_client"
)
#: Keeping the work safe, or handing it in, is neither a fix nor a mistake.
HOUSEKEEPING = _pattern(
    r"^(?:git (?:add|commit|push|tag|branch|clone|fetch|(?:checkout -b|switch -c))|gh pr|commit\b|clone\b|pg_dump"
    r"|mysqldump|back ?up\b|snapshot\b|(?:take|make|create) (?:an? )?(?:\w+ )?(?:backup|snapshot|branch)|notify\b"
    r"|cp \S+ \S+\.(?:bak|orig)$|source \S*activate|备份|respaldar|sauvegarder)|\bsichern$"
    r"|copia de seguridad|バックアップ"
)
#: Steps that put an earlier change into effect.
TAKING_EFFECT = _pattern(
    r"\b(?:re-?(?:load|start|boot|build|compile|deploy)(?:ed|ing)?|sighup|hup|reiniciar|recargar|redémarrer|recharger"
    r"|neu ?(?:starten|laden)|riavviare|перезапустить|перезагрузить)\b|重启|重新加载|再起動|재시작"
)
NEW_TEST = _pattern(
    r"^(?:add|write|create) (?:an? )?(?:\w+ )?tests?\b|^reproduce|def test_|func Test|\b(?:it|test)\(['\"]"
)

#: Commands that only ever check. The group is the name of the check.
TEST_COMMAND = _pattern(
    r"(?:(?:python[\d.]* -m|uv run|poetry run|npx|bundle exec|the|all|full|unit|integration|whole) )*"
    r"(?:\S*/)?"
    r"(pytest|unittest|tox|jest|vitest|mocha|rspec|phpunit|mypy|pyright|tsc|flake8|ctest"
    r"|tests?$|test suite|linter$"
    r"|(?:python[\d.]* |bash |sh )?\S*(?<![a-z])tests?(?![a-z])[\w-]*\.(?:py|sh)|python[\d.]* manage.py test"
    r"|(?:eslint|ruff check)(?!.*--fix)|nginx -t|curl(?!.* (?:-X|-d|-o\b|--data|\| ?(?:ba)?sh))|ping"
    r"|(?:npm|yarn|pnpm|go|cargo|make|mvn|gradlew?|dotnet|mix)(?: run)? (?:test|lint|check|vet|clippy))(?!\w)"
)
#: Of a step that is already known to be a check: whether it judges the work, rather than being the work.
JUDGING = _pattern(
    r"test|lint|check|verif|vérif|valid|build|compil|curl|health|bench|spec\b|\bci\b|suite|smoke|probe|prüf|prueba"
    r"|тест|провер|测试|測試|テスト|테스트"
)
#: Prose that has both of these says that tests were run.
RUNNING = _pattern(
    r"^(?:re-?run|run|ran|execut|exécut|ejecut|correr|rodar|lancer|relancer|esegui|запус)|ausführen|运行|执行|実行|실행"
)
TESTS = _pattern(r"\btest|\blint|\bspecs\b|prueba|тест|测试|テスト|테스트")
RUN_PREFIX = _pattern(r"^(?:re-?run|run|ran|running|retry|execute)\b:? ")
AGAIN = _pattern(
    r",? \(?(?:again|once more|one more time|erneut|de nuevo|otra vez|à nouveau|снова)\b\)?|^(?:再次|重新|再度)"
)

UNDO = _pattern(
    r"^(?:git (?:checkout (?:head )?(?:-- |\.$|(?=\S+\.[a-z]+$))|restore|stash$|reset --hard|revert)|revert(?:ed|ir)?\b"
    r"|undo\b|undid\b|roll(?:ed)? ?back\b|back out\b|(?:put|change|switch|set)(?= .*\bback\b)|restore\b"
    r"|deshacer|annuler|desfazer|откатить|отменить|撤销|回滚|还原)"
    r"|rückgängig(?: machen)?$|zurücknehmen$|を?元に戻す$"
)
REMOVAL, ADDITION = _pattern(r"\b(?:remove|uninstall|disable|drop)\b"), _pattern(r"\b(?:add|install|enable)\b")
INSTEAD = _pattern(r"\b(?:instead|stattdessen|en su lugar|à la place|вместо)\b|改用|代わりに")
NOT_APPLIED = _pattern(
    r"(?:string|text|old_str\w*|pattern|context)\b.{0,30}not (?:found|unique)|(?:not|failed to) apply|hunk.{0,20}failed"
    r"|patch.{0,20}failed|not been read|no replacement|found \d+ matches"
)
FILLER = _words(
    "the a an to in of for on and with that this it my last previous change changes edit attempt head back original"
)
