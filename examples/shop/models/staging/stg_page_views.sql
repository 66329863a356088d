select page, viewed_at
from {{ ref('raw_page_views') }}
where delivery <= {{ var('delivery', 2) }}
