{{ config(materialized="table") }}
SELECT vendor_name, count(*) AS trips FROM {{ source("raw", "taxis_spark") }} GROUP BY 1
