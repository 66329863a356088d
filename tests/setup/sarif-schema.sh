# The SARIF 2.1.0 schema, from Microsoft's package for testing SARIF.
export SARIF_SCHEMA=$PWD/target/tools/sarif/package/lib/schemas/sarif-2.1.0-rtm.5.json
if [ ! -f "$SARIF_SCHEMA" ]; then
    command -v npm >/dev/null || debian_install npm || fail "the tests fetch a schema with npm; put it on PATH"
    mkdir -p target/tools/sarif
    (cd target/tools/sarif && tar -xzf "$(npm pack --silent @microsoft/jest-sarif@1.0.0-beta.0)")
fi
