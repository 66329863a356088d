# Chromium, in which the page of an audit is laid out.
command -v chromium >/dev/null || debian_install chromium || fail "the tests need Chromium: put chromium on PATH"
