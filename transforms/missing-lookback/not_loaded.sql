not exists (select 1 from {{ this }} as {{ loaded }} where {{ tests | join(" and ") }})
