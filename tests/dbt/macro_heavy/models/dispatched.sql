select id, {{ toolkit.cents('amount') }} as cents, {{ toolkit.label('status') }} as status, updated_at
from {{ source('raw', 'orders') }}
{{ only_new() }}
