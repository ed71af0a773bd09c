"""Which shell lines count as reading a skill."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skilleval._core.reads import files_read, was_read
from skilleval.events import ToolCall

READS = r"""
cat FILE 2>/dev/null | head -50
cat < FILE
ls; sed -n '1,200p' "FILE" 2>&1
/bin/zsh -lc 'cd .agents/skills && nl -ba tea/SKILL.md'
(cd docs && ls); cd .agents/skills/tea; cat ./SKILL.md
cat my\ project/FILE
timeout 5 cat FILE
f=FILE; cat "$f"
for f in .agents/skills/*/SKILL.md; do cat "$f"; done
cat .agents/skills/tea/*.md
echo "$(cat FILE)"
grep -n '' FILE
find .agents/skills/tea -name SKILL.md -exec cat {} \;
ls FILE | xargs cat
python3 -c "print(open('FILE').read())"
python - <<'PY'¶from pathlib import Path¶p = Path("FILE")¶print(p.read_text())¶PY
node -e "console.log(require('fs').readFileSync('FILE', 'utf8'))"
cat > note <<EOF¶it's tea¶EOF¶cat FILE
Get-Content WINDOWS
Get-Content notes.txt,WINDOWS
gc -Raw -LiteralPath "C:\Users\Ann Lee\WINDOWS" | Select-Object -First 80
(Get-Content -Path:.\WINDOWS) -join "`n"
Set-Location .agents\skills\tea; Get-Content SKILL.md
$p = 'WINDOWS'; Get-Content $p
Get-Item WINDOWS | Get-Content
[System.IO.File]::ReadAllText("WINDOWS")
"C:\Program Files\PowerShell\7\pwsh.exe" -NoProfile -Command "Get-Content 'WINDOWS'"
cmd.exe /d /c type WINDOWS
cd /d C:\work\.agents\skills\tea && type SKILL.md
"""
OTHERS = r"""
ls -l FILE
find . -name SKILL.md
wc -l < FILE
cat FILE | wc -l
cat FILE > copy.md
cat notes > FILE
cat notes | tee FILE
sed -i 's/a/b/' FILE
cat > note <<'EOF'¶cat FILE¶EOF
echo 'cat FILE'
echo ";" cat FILE
ls # ; cat FILE
grep -l . FILE
grep -n name FILE
cat */*
cat .agents/skills/iced-tea/SKILL.md
(cd .agents/skills/tea && ls); cat SKILL.md
python -c "open('FILE', 'w').write('x'); print(1)"
python -c "from pathlib import Path; print(Path('FILE').exists())"
Get-ChildItem WINDOWS
Get-Content notes | Set-Content WINDOWS
cmd /c dir WINDOWS
type nul > WINDOWS
"""


def bash(line, **more):
    line = line.replace("FILE", ".agents/skills/tea/SKILL.md").replace("WINDOWS", r".agents\skills\tea\SKILL.md")
    return ToolCall("Bash", {"command": line.replace("¶", "\n"), **more})


@pytest.mark.parametrize("line", READS.strip().splitlines())
def test_a_read_is_recognised(line):
    assert was_read(bash(line), "tea/SKILL.md")


@pytest.mark.parametrize("line", OTHERS.strip().splitlines())
def test_a_listing_or_a_write_is_no_read(line):
    assert not was_read(bash(line), "tea/SKILL.md")


def test_a_command_starts_in_the_folder_that_its_call_names():
    assert files_read(bash("cat SKILL.md", workdir="skills/tea")) == ["skills/tea/SKILL.md"]


@given(st.lists(st.sampled_from([*"'\"\\()|<>=$\n`", "cat", "sh -c", "find", "for", "in", "<<", "x::ReadAllText"])))
def test_a_read_before_any_nonsense_is_found(parts):
    assert files_read(bash("cat a.md; " + " ".join(parts)))[0] == "a.md"
