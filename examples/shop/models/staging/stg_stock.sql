select product_id, nullif(variant, '') as variant, quantity, counted_at
from {{ ref('raw_stock') }}
where delivery <= {{ var('delivery', 2) }}
