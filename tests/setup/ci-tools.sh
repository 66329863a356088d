# What tests/ci needs: pre-commit, sqlfmt, the schemas of CI files, a Markdown parser and actionlint.
python_environment target/tools/ci tests/ci/requirements.txt
if [ ! -x target/tools/actionlint/bin/actionlint ]; then
    command -v micromamba >/dev/null || fail "the tests install actionlint with micromamba; put it on PATH"
    micromamba create --quiet --yes --prefix "$PWD/target/tools/actionlint" --channel conda-forge actionlint
fi
[ -d target/tools/markdown/markdown_it ] ||
    target/tools/ci/bin/python -m pip install --quiet --target target/tools/markdown markdown-it-py
PATH="$PATH:$PWD/target/tools/ci/bin:$PWD/target/tools/actionlint/bin"
export PYTHONPATH="$PWD/target/tools/markdown${PYTHONPATH:+:$PYTHONPATH}"
