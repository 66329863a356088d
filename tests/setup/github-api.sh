# GitHub's own OpenAPI description of its API.
export GITHUB_OPENAPI=$PWD/target/tools/github-api/package/generated/api.github.com.json
if [ ! -f "$GITHUB_OPENAPI" ]; then
    command -v npm >/dev/null || debian_install npm || fail "the tests fetch a schema with npm; put it on PATH"
    mkdir -p target/tools/github-api
    (cd target/tools/github-api &&
        tar -xzf "$(npm pack --silent @octokit/openapi@24.0.0)" package/generated/api.github.com.json && rm ./*.tgz)
fi
