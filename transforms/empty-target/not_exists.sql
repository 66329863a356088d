not exists (select 1 from {{ this }})
