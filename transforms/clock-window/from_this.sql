(select {{ bound }} from {{ this }})
