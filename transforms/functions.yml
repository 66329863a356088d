# What is known of each SQL function. One that is not listed is unknown, which holds fixes back, so a field that is left
# out promises nothing. The tests compare `kind` and `volatility` with the catalogues of the engines that they run.
#
#   names       lower case, without a schema. A name stands in at most one group for a warehouse
#   only        the warehouses that the group is for. It outranks a group without `only`
#   kind        scalar (default)
#               aggregate
#               window     valid only with OVER
#               table      can give several rows for one, or none
#   volatility  none (default): the same arguments give the same value
#               clock      the time or the identity of the run
#               random     a new value for each call or row
#               order      an aggregate whose value depends on the order of its rows, unless it is given one
#   clock_with  it reads the clock when it is called with this many arguments
#   nulls       maybe (default)
#               strict     NULL only if an argument is; an aggregate, only if all values of the group are
#               fallback   NULL only if all arguments are
#               never
#               made       it exists to give NULLs
#   type        text, integer, number (any number), float, boolean, date, timestamp, timestamptz, time (of day),
#               interval, binary, nested (JSON, variant, array, map, struct), spatial
#               same       that of the first argument that is not a time unit
#               branches   that of its value arguments; for role `if`, all but the first
#   role        what the analysis reads it as:
#               hash       keeps values apart           encode     the one-to-one text or bytes of its argument
#               truncate   rounds a time down to a unit that is an argument
#               floor      rounds a time down to `period`
#               convert    a cast to `type`             zone       moves a time to another time zone
#               part       a calendar part of a time    pick       an aggregate that gives one of its values
#               add, subtract, difference, concat, concat_ws, coalesce, if, greatest, least, max, min, count,
#               row_number, rank, first_value
#   period      second, minute, hour, day, week, month, quarter or year: of `floor`, or the unit of `add` and `subtract`

# The clock and the session

- names: >-
    clock_timestamp current_timestamp get_current_timestamp now statement_timestamp sysdatetimeoffset systimestamp
    transaction_timestamp
  volatility: clock
  nulls: never
  type: timestamptz
- names: >-
    current_datetime current_localtimestamp getdate getutcdate localtimestamp now64 nowinblock sysdate sysdatetime
    sysutcdatetime utc_timestamp utctimestamp
  volatility: clock
  nulls: never
  type: timestamp
- {names: curdate current_date today yesterday, volatility: clock, nulls: never, type: date}
- {names: current_localtime current_time get_current_time localtime, volatility: clock, nulls: never, type: time}
- names: >-
    ago current_account current_catalog current_database current_query current_region current_role current_schema
    current_session current_setting current_timezone current_user current_version current_warehouse currentdatabase
    currentuser db_name getvariable hostname last_query_id pg_backend_pid session_user suser_name suser_sname
    system_user timeofday txid_current user user_name
  volatility: clock
- {names: timezone, only: [clickhouse], volatility: clock, type: text}
- {names: unix_timestamp, clock_with: 0, type: integer}
- {names: age, only: [postgres, duckdb], clock_with: 1, nulls: strict, type: interval}

# Chance

- names: normal rand rand32 rand64 randcanonical randn randnormal random random_normal randuniform uniform zipf
  volatility: random
  nulls: never
  type: number
- names: >-
    generatesnowflakeid monotonically_increasing_id nextval rownumberinallblocks rownumberinblock seq1 seq2 seq4 seq8
    spark_partition_id
  volatility: random
  nulls: never
  type: integer
- names: >-
    gen_random_uuid generate_uuid generateulid generateuuidv4 generateuuidv7 newid newsequentialid randstr uuid
    uuid_generate_v1 uuid_generate_v1mc uuid_generate_v4 uuid_string uuidv4 uuidv7
  volatility: random
  nulls: never
- {names: arrayshuffle currval lastval setval shuffle, volatility: random}

# Choices and NULLs

- {names: coalesce ifnull nvl, nulls: fallback, type: branches, role: coalesce}
- {names: isnull, only: [sqlserver, fabric, redshift], nulls: fallback, type: branches, role: coalesce}
- {names: isnotnull isnull, only: [spark, databricks, clickhouse], nulls: never, type: boolean}
- {names: if iff iif, type: branches, role: if}
- {names: zeroifnull, nulls: never, type: number}
- {names: assumenotnull, nulls: never, type: same}
- {names: materialize tolowcardinality tonullable, nulls: strict, type: same}
- {names: equal_null, nulls: never, type: boolean}
- {names: nullif nullifzero try, nulls: made, type: same}
- {names: greatest, nulls: strict, type: branches, role: greatest}
- names: greatest
  only: [postgres, redshift, duckdb, spark, databricks, sqlserver, fabric]
  nulls: fallback
  type: branches
  role: greatest
- {names: greatest_ignore_nulls, nulls: fallback, type: branches, role: greatest}
- {names: least, nulls: strict, type: branches, role: least}
- names: least
  only: [postgres, redshift, duckdb, spark, databricks, sqlserver, fabric]
  nulls: fallback
  type: branches
  role: least
- {names: least_ignore_nulls, nulls: fallback, type: branches, role: least}
- names: >-
    accuratecastornull safe_cast safe_offset safe_ordinal try_base64_decode_binary try_base64_decode_string try_cast
    try_convert try_element_at try_hex_decode_string try_parse try_to_binary try_to_geography try_to_time
  nulls: made
- names: >-
    safe_add safe_divide safe_multiply safe_negate safe_subtract todecimal128ornull todecimal256ornull todecimal32ornull
    todecimal64ornull toint128ornull toint16ornull toint256ornull toint32ornull toint64ornull toint8ornull
    touint128ornull touint16ornull touint256ornull touint32ornull touint64ornull touint8ornull try_add try_divide
    try_multiply try_subtract try_to_decimal try_to_number try_to_numeric
  nulls: made
  type: number
- {names: tofloat32ornull tofloat64ornull try_to_double, nulls: made, type: float}
- {names: try_to_boolean, nulls: made, type: boolean}
- {names: todate32ornull todateornull try_to_date, nulls: made, type: date}
- names: >-
    parsedatetime64besteffortornull parsedatetimebesteffortornull todatetime64ornull todatetimeornull try_strptime
    try_to_timestamp try_to_timestamp_ntz
  nulls: made
  type: timestamp
- {names: try_to_timestamp_ltz try_to_timestamp_tz, nulls: made, type: timestamptz}
- {names: strip_null_value try_parse_json, nulls: made, type: nested}

# Hashes and encodings

- names: >-
    blake3 digest func_sha1 hashbytes keccak256 md5 md5_binary md5_hex murmur3 murmurhash3_128 sha sha1 sha1_binary
    sha1_hex sha2 sha224 sha256 sha2_binary sha2_hex sha384 sha512 siphash128 uuid_generate_v5 xxhash64
  nulls: strict
  role: hash
- names: >-
    cityhash64 farm_fingerprint farmfingerprint64 farmhash64 fnv_hash halfmd5 hashtextextended md5_number
    md5_number_lower md5_number_lower64 md5_number_upper md5_number_upper64 murmurhash3_64 siphash64
  nulls: strict
  type: integer
  role: hash
- {names: hash, only: [snowflake, duckdb], nulls: never, type: integer, role: hash}
# With 32 bits, two keys of a large table share a value.
- {names: binary_checksum crc32 hash hashtext xxhash32, nulls: strict, type: integer}
- {names: checksum, only: [sqlserver, fabric, redshift], nulls: strict, type: integer}
- names: >-
    base64 base64_encode base64encode hex hex_encode to_base32 to_base64 to_base64url to_hex to_json_string to_varchar
    tojsonstring tostring
  nulls: strict
  type: text
  role: encode
- {names: to_utf8, nulls: strict, type: binary, role: encode}
- {names: encode, only: [postgres, duckdb, spark, databricks], nulls: strict, role: encode}
- {names: string, only: [spark, databricks], nulls: strict, type: text, role: encode}
- {names: to_json to_jsonb, nulls: strict, role: encode}
- names: >-
    base64_decode_binary convert_to from_base32 from_base64 from_base64url from_hex hex_decode_binary to_big_endian_32
    to_big_endian_64 to_binary unbase64 unhex
  type: binary

# Text

- {names: concat, nulls: strict, type: text, role: concat}
- {names: concat, only: [postgres, duckdb, sqlserver, fabric], nulls: never, type: text, role: concat}
- {names: concat_ws concatwithseparator, nulls: strict, type: text, role: concat_ws}
# These skip NULLs, and the separator is a constant.
- names: concat_ws
  only: [postgres, duckdb, sqlserver, fabric, spark, databricks, trino, athena]
  nulls: never
  type: text
  role: concat_ws
- names: >-
    array_join array_to_string arraystringconcat base58encode btrim chr date_format datename dayname format_date
    format_datetime format_time format_timestamp formatdatetime from_utf8 human_readable_seconds initcap json_format
    lcase left leftpad leftutf8 lower lowerutf8 lpad ltrim monthname nfc_normalize normalize normalize_and_casefold
    overlay quote_ident quote_literal regexp_replace reinterpretasstring repeat replace replaceall replaceone
    replaceregexpall replaceregexpone right rightpad rpad rtrim soundex space split_part strftime strip_accents substr
    substring substring_index substringutf8 to_char to_iso8601 tofixedstring translate trim trimboth trimleft trimright
    ucase unaccent upper upperutf8 url_encode
  nulls: strict
  type: text
- {names: split_part, only: [trino, athena], type: text}
- {names: substring, only: [postgres], type: text}
- {names: date_format, only: [spark, databricks], type: text}
- names: >-
    as_varchar base64_decode_string base64decode bin char check_json code_points_to_string conv convert_from
    decodeurlcomponent format format_number format_string get_json_object hex_decode_string host insert
    json_extract_array_element_text json_extract_path_text json_extract_scalar json_extract_string json_serialize
    json_type json_typeof json_value jsonb_extract_path_text jsonb_typeof jsonextractraw jsonextractstring lax_string
    pg_typeof printf public_suffix quotename reg_domain regexp_escape regexp_extract regexp_substr replicate
    safe_convert_bytes_to_string st_astext st_aswkt st_geohash str strtok stuff to_base totypename typeof url_decode
    url_extract_fragment url_extract_host url_extract_parameter url_extract_path url_extract_protocol url_extract_query
  type: text
- {names: string, only: [bigquery], type: text}
# Also the search for a pattern.
- {names: extract, only: [clickhouse], nulls: strict, role: part}
- {names: collate convert reverse, nulls: strict}
- names: >-
    bit_count bit_length byte_length char_length character_length charindex damerau_levenshtein datalength edit_distance
    editdistance factorial gcd indexof instr intdiv jarowinkler_similarity lcm len length lengthutf8 levenshtein
    levenshtein_distance locate octet_length patindex position positioncaseinsensitive regexp_count regexp_instr strlen
    strpos
  nulls: strict
  type: integer
- names: >-
    contains contains_substr empty ends_with endswith has hasall hasany ilike is_finite is_inf is_nan isdate isfinite
    isinf isnan isnumeric like match notempty prefix regexp regexp_contains regexp_full_match regexp_like rlike
    starts_with startswith suffix
  nulls: strict
  type: boolean
- {names: regexp_matches, only: [duckdb], nulls: strict, type: boolean}

# Numbers

- names: >-
    abs bround ceil ceiling div0 div0null dividedecimal floor multiplydecimal round round_even roundbankers sign
    to_decimal to_number to_numeric todecimal128 todecimal128orzero todecimal256 todecimal256orzero todecimal32
    todecimal32orzero todecimal64 todecimal64orzero truncate
  nulls: strict
  type: number
- {names: trunc, nulls: strict, type: number}
- names: >-
    atan atan2 cbrt cos cosh degrees exp ieee_divide pi pow power radians sin sinh square tan tanh to_double tofloat32
    tofloat32orzero tofloat64 tofloat64orzero
  nulls: strict
  type: float
# Some warehouses give NULL outside the domain.
- names: >-
    acos as_double asin cot float64 haversine jaccard jaro_similarity jaro_winkler_similarity jsonextractfloat
    lax_float64 ln log log10 log1p log2 sqrt st_area st_distance st_length st_x st_y
  type: float
- names: >-
    as_decimal as_number div divide minus mod modulo months_between multiply negate parse_bignumeric parse_numeric plus
    pmod
  type: number
- names: >-
    bitand bitnot bitor bitshiftleft bitshiftright bitwise_and bitwise_left_shift bitwise_not bitwise_or
    bitwise_right_shift bitwise_xor bitxor from_base from_big_endian_32 from_big_endian_64 reinterpretasint256
    reinterpretasuint256 reinterpretasuint64 reinterpretasuint8 shiftleft shiftright strtol toint128 toint128orzero
    toint16 toint16orzero toint256 toint256orzero toint32 toint32orzero toint64 toint64orzero toint8 toint8orzero
    touint128 touint128orzero touint16 touint16orzero touint256 touint256orzero touint32 touint32orzero touint64
    touint64orzero touint8 touint8orzero
  nulls: strict
  type: integer
- names: >-
    array_length array_position array_size arrayfirstindex arraysize as_integer ascii cardinality codepoint
    get_array_length int64 json_array_length json_length json_size jsonb_array_length jsonextractint jsonextractuint
    jsonlength lax_int64 list_count list_position list_unique range_bucket size unicode width_bucket
  type: integer

# Times

- names: >-
    date_trunc datetime_bucket datetime_trunc datetrunc time_slice timestamp_bucket timestamp_trunc tostartofinterval
  nulls: strict
  type: same
  role: truncate
- {names: trunc, only: [snowflake], nulls: strict, type: same, role: truncate}
- {names: trunc, only: [spark, databricks], nulls: strict, type: date, role: truncate}
# A number without its fraction, or the date of a time.
- {names: trunc, only: [redshift], nulls: strict}
- {names: date_trunc, only: [spark, databricks], nulls: strict, type: timestamp, role: truncate}
- {names: date_bin date_bucket time_bucket, nulls: strict, role: truncate}
- {names: tostartofsecond, nulls: strict, type: timestamp, role: floor, period: second}
- {names: tostartofminute, nulls: strict, type: timestamp, role: floor, period: minute}
- {names: tostartofhour, nulls: strict, type: timestamp, role: floor, period: hour}
- {names: tostartofday, nulls: strict, type: timestamp, role: floor, period: day}
- {names: tomonday, nulls: strict, type: date, role: floor, period: week}
- {names: tostartofmonth, nulls: strict, type: date, role: floor, period: month}
- {names: tostartofquarter, nulls: strict, type: date, role: floor, period: quarter}
- {names: tostartofyear, nulls: strict, type: date, role: floor, period: year}
# The time is the last argument, or on some warehouses the first.
- {names: date_add dateadd timeadd timestampadd, nulls: strict, role: add}
- {names: date_add, only: [bigquery, duckdb, postgres], nulls: strict, type: same, role: add}
- {names: date_add dateadd, only: [spark, databricks], nulls: strict, role: add, period: day}
- {names: datetime_add timestamp_add, nulls: strict, type: same, role: add}
- {names: date_subtract datetime_sub timestamp_sub, nulls: strict, type: same, role: subtract}
- {names: date_sub, only: [bigquery], nulls: strict, type: same, role: subtract}
- {names: date_sub datesub timestamp_sub timestampsub, only: [clickhouse], nulls: strict, role: subtract}
- {names: date_sub, only: [spark, databricks], nulls: strict, type: date, role: subtract, period: day}
- {names: addseconds, nulls: strict, type: timestamp, role: add, period: second}
- {names: subtractseconds, nulls: strict, type: timestamp, role: subtract, period: second}
- {names: addminutes, nulls: strict, type: timestamp, role: add, period: minute}
- {names: subtractminutes, nulls: strict, type: timestamp, role: subtract, period: minute}
- {names: addhours, nulls: strict, type: timestamp, role: add, period: hour}
- {names: subtracthours, nulls: strict, type: timestamp, role: subtract, period: hour}
- {names: adddays, nulls: strict, type: same, role: add, period: day}
- {names: subtractdays, nulls: strict, type: same, role: subtract, period: day}
- {names: addweeks, nulls: strict, type: same, role: add, period: week}
- {names: subtractweeks, nulls: strict, type: same, role: subtract, period: week}
- {names: add_months addmonths, nulls: strict, type: same, role: add, period: month}
- {names: subtractmonths, nulls: strict, type: same, role: subtract, period: month}
- {names: addquarters, nulls: strict, type: same, role: add, period: quarter}
- {names: subtractquarters, nulls: strict, type: same, role: subtract, period: quarter}
- {names: addyears, nulls: strict, type: same, role: add, period: year}
- {names: subtractyears, nulls: strict, type: same, role: subtract, period: year}
- {names: add_months, only: [spark, databricks], nulls: strict, type: date, role: add, period: month}
- names: date_diff datediff datediff_big datetime_diff time_diff timediff timestamp_diff timestampdiff
  nulls: strict
  type: integer
  role: difference
- {names: date_sub datesub, only: [duckdb], nulls: strict, type: integer, role: difference}
- {names: age, only: [clickhouse], nulls: strict, type: integer, role: difference}
- {names: date to_date todate todate32, nulls: strict, type: date, role: convert}
- names: datetime timestamp to_timestamp to_timestamp_ntz todatetime todatetime64
  nulls: strict
  type: timestamp
  role: convert
- {names: to_timestamp_ltz to_timestamp_tz, nulls: strict, type: timestamptz, role: convert}
- {names: to_timestamp, only: [postgres, redshift, duckdb], nulls: strict, type: timestamptz, role: convert}
# Outside ANSI mode, text that is no time gives NULL.
- {names: date to_date, only: [spark, databricks], type: date, role: convert}
- names: timestamp to_timestamp to_timestamp_ltz to_timestamp_ntz
  only: [spark, databricks]
  type: timestamp
  role: convert
- names: convert_timezone from_utc_timestamp timezone to_utc_timestamp totimezone
  nulls: strict
  type: timestamp
  role: zone
- {names: at_timezone switchoffset todatetimeoffset with_timezone, nulls: strict, type: timestamptz, role: zone}
- {names: date_part datepart extract, nulls: strict, type: number, role: part}
- names: >-
    century day day_of_month day_of_week day_of_year dayofmonth dayofweek dayofweek_iso dayofweekiso dayofyear decade
    dow doy hour isodow isoyear microsecond millisecond minute month quarter second todayofmonth todayofweek todayofyear
    tohour toisoweek toisoyear tominute tomonth toquarter tosecond toweek toyear week week_of_year weekday weekiso
    weekofyear year year_of_week yearofweek yearofweekiso yearweek
  nulls: strict
  type: integer
  role: part
- names: >-
    epoch epoch_ns epoch_us julian to_unixtime tounixtimestamp tounixtimestamp64micro tounixtimestamp64milli toyyyymm
    toyyyymmdd unix_date unix_micros unix_millis unix_seconds
  nulls: strict
  type: number
# A time from a number, or a number from a time.
- {names: epoch_ms, nulls: strict}
- names: >-
    date_from_parts date_from_unix_date datefromparts eomonth from_iso8601_date last_day last_day_of_month make_date
    makedate next_day parse_date previous_day tolastdayofmonth tolastdayofweek tostartofweek
  nulls: strict
  type: date
- names: >-
    date_parse datetimefromparts from_unixtime fromunixtimestamp64milli make_timestamp parse_datetime parse_timestamp
    parsedatetime64besteffort parsedatetimebesteffort strptime timestamp_from_parts timestamp_micros timestamp_millis
    timestamp_ntz_from_parts timestamp_seconds tostartoffifteenminutes tostartoffiveminutes tostartoftenminutes
  nulls: strict
  type: timestamp
- {names: from_unixtime, only: [spark, databricks], type: text}
# Text, if it is given a format.
- {names: from_unixtime fromunixtimestamp, only: [clickhouse], nulls: strict}
- names: >-
    from_iso8601_timestamp from_iso8601_timestamp_nanos make_timestamptz timestamp_ltz_from_parts
    timestamp_tz_from_parts
  nulls: strict
  type: timestamptz
- names: make_time parse_time time time_add time_from_parts time_sub time_trunc timefromparts to_time
  nulls: strict
  type: time
- names: >-
    justify_days justify_hours justify_interval make_interval parse_duration to_days to_hours to_minutes to_months
    to_seconds to_weeks to_years tointervalday tointervalhour tointervalminute tointervalmonth tointervalquarter
    tointervalsecond tointervalweek tointervalyear
  nulls: strict
  type: interval
- {names: to_days, only: [clickhouse], nulls: strict, type: integer}

# Arrays, maps, JSON and shapes

- names: >-
    array array_construct array_construct_compact json_array json_build_array json_build_object json_object
    jsonb_build_array jsonb_build_object list_pack list_value named_struct object_construct object_construct_keep_null
    row struct struct_pack tuple
  nulls: never
  type: nested
- names: >-
    array_append array_cat array_compact array_concat array_distinct array_except array_flatten array_generate_range
    array_insert array_intersect array_intersection array_map array_prepend array_remove array_repeat array_reverse
    array_slice array_sort array_to_json array_union arraycompact arrayconcat arraycumsum arraydifference arraydistinct
    arrayenumerate arrayfilter arrayflatten arrayintersect arraymap arraypushback arraypushfront arrayreverse
    arrayreversesort arrays_zip arrayslice arraysort arrayzip as_array as_object bitmaptoarray emptyarraystring
    extractall filter flatten from_json generate_array generate_date_array generate_timestamp_array get_ignore_case
    get_path json json_array_get json_extract json_extract_array json_extract_path json_extract_string_array json_keys
    json_merge_patch json_parse json_query json_query_array json_remove json_set json_strip_nulls json_value_array
    jsonb_extract_path jsonb_path_query_array jsonb_path_query_first jsonb_set jsonb_strip_nulls jsonextractarrayraw
    jsonextractkeys jsonextractkeysandvalues list_append list_concat list_distinct list_filter list_prepend list_reverse
    list_slice list_sort list_transform map map_concat map_entries map_filter map_from_arrays map_from_entries map_keys
    map_values map_zip_with mapfromarrays mapkeys mapvalues object_delete object_insert object_keys object_pick parse_ip
    parse_json parse_xml regexp_extract_all regexp_match regexp_split regexp_split_to_array regexp_substr_all
    row_to_json sequence slice sort_array split split_to_array split_to_map splitbychar splitbyregexp splitbystring
    str_split str_to_map string_split_regex string_to_array strtok_to_array struct_insert to_array to_code_points
    to_object to_variant transform transform_keys transform_values xmlget zip zip_with
  type: nested
- {names: string_split, only: [duckdb], type: nested}
- {names: range, only: [clickhouse], type: nested}
- {names: json_object_keys, only: [spark, databricks], type: nested}
- names: >-
    all_match any_match array_contains array_has arrayall arrayexists arrays_overlap as_boolean bool booland boolnot
    boolor forall is_array is_boolean is_decimal is_double is_integer is_null_value is_object is_real is_valid_json
    is_valid_json_array is_varchar isjson json_array_contains json_exists json_valid jsonextractbool jsonhas lax_bool
    list_contains list_has_all list_has_any map_contains map_contains_key mapcontains none_match st_contains st_covers
    st_dwithin st_intersects st_within to_boolean tobool
  type: boolean
- names: >-
    st_buffer st_centroid st_geogfromgeojson st_geogfromtext st_geogpoint st_geographyfromwkt st_geomfromgeojson
    st_geomfromtext st_geomfromwkb st_intersection st_makeline st_makepoint st_makepolygon st_point st_setsrid
    st_simplify st_transform to_geography to_geometry
  type: spatial
# Nothing is known but that they look at one row.
- names: >-
    array_extract array_first array_last array_max array_min arrayavg arraycount arrayelement arrayfirst arraylast
    arraymax arraymin arrayreduce arraysum arrayuniq bitmapcardinality choose decode element_at finalizeaggregation get
    jsonextract list_avg list_extract list_first list_last list_max list_min list_sum map_extract multiif nanvl nvl2
    offset ordinal parse_url reduce struct_extract tupleelement
- {names: transform, only: [clickhouse]}
- {names: bigint int smallint tinyint, only: [spark, databricks], type: integer}
- {names: double float, only: [spark, databricks], type: float}

# Dune's Trino

- names: >-
    bytearray_concat bytearray_ltrim bytearray_replace bytearray_reverse bytearray_rtrim bytearray_substring from_base58
    from_tron_address keccak varbinary_concat varbinary_ltrim varbinary_replace varbinary_reverse varbinary_rtrim
    varbinary_substring
  only: [trino]
  nulls: strict
  type: binary
- names: >-
    bytearray_length bytearray_position bytearray_to_bigint bytearray_to_decimal bytearray_to_int256
    bytearray_to_integer bytearray_to_uint256 varbinary_length varbinary_position varbinary_to_bigint
    varbinary_to_decimal varbinary_to_int256 varbinary_to_integer varbinary_to_uint256
  only: [trino]
  nulls: strict
  type: number
- {names: bytearray_starts_with varbinary_starts_with, only: [trino], nulls: strict, type: boolean}
- {names: to_base58 to_tron_address, only: [trino], nulls: strict, type: text}

# Aggregates

- {names: count count_big count_star, kind: aggregate, nulls: never, type: integer, role: count}
- names: >-
    approx_count_distinct approx_distinct countdistinct countdistinctif countmerge groupbitmap groupbitmapif
    groupbitmapmerge grouping grouping_id regr_count uniq uniqcombined uniqcombined64 uniqcombined64if
    uniqcombined64merge uniqcombinedif uniqcombinedmerge uniqexact uniqexactif uniqexactmerge uniqhll12 uniqhll12if
    uniqhll12merge uniqif uniqmerge
  kind: aggregate
  nulls: never
  type: integer
- {names: count_if countif, kind: aggregate, nulls: never, type: integer, role: count}
# NULL if no row passes, or if the condition is NULL for all.
- {names: count_if countif, only: [snowflake, duckdb], kind: aggregate, type: integer, role: count}
- {names: max, kind: aggregate, nulls: strict, type: same, role: max}
- {names: min, kind: aggregate, nulls: strict, type: same, role: min}
- {names: avg favg fsum kahan_sum mean product sum sumkahan, kind: aggregate, nulls: strict, type: number}
- names: bool_and bool_or booland_agg boolor_agg every logical_and logical_or
  kind: aggregate
  nulls: strict
  type: boolean
- names: >-
    bit_and bit_or bit_xor bitand_agg bitor_agg bitwise_and_agg bitwise_or_agg bitxor_agg checksum_agg groupbitand
    groupbitor groupbitxor hash_agg
  kind: aggregate
  nulls: strict
  type: integer
- names: >-
    avgif avgmerge avgornull avgweighted corr covar_pop covar_samp covarpop covarsamp entropy geomean geometric_mean hll
    kurtosis regr_avgx regr_avgy regr_intercept regr_r2 regr_slope regr_sxx regr_sxy regr_syy sem skew skewness std
    stddev stddev_pop stddev_samp stddevpop stddevsamp stdev stdevp sumarray sumdistinct sumif summerge sumornull
    try_avg try_sum var_pop var_samp variance variance_pop variance_samp varpop varsamp wavg weighted_avg
  kind: aggregate
  type: number
- {names: var varp, only: [sqlserver, fabric], kind: aggregate, type: number}
- {names: maxif maxornull minif minornull, kind: aggregate, type: same}
- names: >-
    approx_set avgstate countstate groupbitmapmergestate groupbitmapstate hll_accumulate hll_combine mad maxmerge
    maxstate median medianexact minmerge minstate percentile percentile_cont percentile_disc quantile_cont quantile_disc
    quantileexact quantileexactif quantileexactweighted quantilesexact st_union_agg summap sumstate uniqexactstate
    uniqstate windowfunnel
  kind: aggregate
- {names: quantile, only: [duckdb], kind: aggregate}
- {names: st_intersection, only: [clickhouse], kind: aggregate, type: spatial}
- {names: checksum, only: [trino, athena], kind: aggregate, type: binary}
- names: any_value anyheavy anylast arbitrary first last mode
  kind: aggregate
  volatility: order
  type: same
  role: pick
# The list of `like any (...)`.
- {names: any all some, only: [snowflake, bigquery], type: same}
- {names: any, only: [clickhouse], kind: aggregate, volatility: order, type: same, role: pick}
# Rows that tie are chosen by their order.
- names: anyif anylastif arg_max arg_max_null arg_min arg_min_null argmax argmaxif argmin argminif max_by min_by
  kind: aggregate
  volatility: order
  type: same
  role: pick
- {names: group_concat listagg string_agg, kind: aggregate, volatility: order, type: text}
- names: >-
    approx_most_frequent approx_quantiles approx_top_count approx_top_k approx_top_sum array_agg array_concat_agg
    array_union_agg array_unique_agg arrayagg collect_list collect_set grouparray grouparrayarray grouparrayif
    groupuniqarray groupuniqarrayarray groupuniqarrayif histogram json_agg json_arrayagg json_group_array
    json_group_object json_object_agg jsonb_agg jsonb_object_agg list map_agg map_union multimap_agg object_agg
    quantiles quantilestdigest topk
  kind: aggregate
  volatility: order
  type: nested
- names: >-
    anylastmerge anylaststate anymerge anystate approx_percentile approx_quantile argmaxmerge argmaxstate argminmerge
    argminstate grouparraymerge grouparraystate groupuniqarraymerge groupuniqarraystate percentile_approx quantile
    quantileif quantilemerge quantilestate quantilestdigestmerge quantilestdigeststate quantiletdigest
    quantiletdigestmerge quantiletdigeststate reservoir_quantile
  kind: aggregate
  volatility: order

# Windows

- {names: row_number, kind: window, nulls: never, type: integer, role: row_number}
- {names: dense_rank rank rank_dense, kind: window, nulls: never, type: integer, role: rank}
- {names: conditional_change_event conditional_true_event ntile, kind: window, nulls: strict, type: integer}
- {names: cume_dist percent_rank, kind: window, nulls: never, type: float}
- {names: ratio_to_report, kind: window, type: number}
- {names: first_value last_value, kind: window, type: same, role: first_value}
- {names: lag laginframe lead leadinframe nth_value, kind: window, nulls: made, type: same}

# Several rows for one

- names: >-
    arrayjoin explode explode_outer generate_series generate_subscripts generator inline inline_outer
    json_array_elements json_array_elements_text json_each json_each_text json_object_keys json_populate_recordset
    json_table json_to_recordset json_tree json_tuple jsonb_array_elements jsonb_array_elements_text jsonb_each
    jsonb_each_text jsonb_object_keys jsonb_path_query jsonb_populate_recordset jsonb_to_recordset numbers openjson
    posexplode posexplode_outer range regexp_split_to_table split_to_table stack string_split string_to_table
    strtok_split_to_table unnest
  kind: table
- {names: flatten, only: [snowflake], kind: table}
- {names: regexp_matches, only: [postgres], kind: table}
