{{ subject }} {{ operator }} (select {{ bound }} from {{ this }}{% if alias %} as {{ alias }}{% endif %})
