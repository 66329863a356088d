{{ entity }} in (
{{ indent }}select {{ entity }} from {{ tables }}
{{ indent }}where {{ test }}
)
