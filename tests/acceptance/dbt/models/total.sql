{{ config(materialized="view") }}
SELECT sum(trips) AS trips FROM {{ ref("vendors") }}
