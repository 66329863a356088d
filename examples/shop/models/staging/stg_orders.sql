select order_id, customer_id, status, amount, updated_at
from {{ ref('raw_orders') }}
where delivery <= {{ var('delivery', 2) }}
