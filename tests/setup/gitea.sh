# Puts Gitea on PATH, and not the programs that come with it.
if [ ! -x target/tools/gitea/only/gitea ]; then
    if [ ! -x target/tools/gitea/bin/gitea ]; then
        command -v micromamba >/dev/null || fail "the tests install Gitea with micromamba; put it on PATH"
        micromamba create --quiet --yes --prefix "$PWD/target/tools/gitea" --channel conda-forge gitea
    fi
    mkdir -p target/tools/gitea/only
    ln -sf ../bin/gitea target/tools/gitea/only/gitea
fi
PATH="$PWD/target/tools/gitea/only:$PATH"
