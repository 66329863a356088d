{{ subject }} {{ operator }} (select {{ bound }} from {{ this }})
