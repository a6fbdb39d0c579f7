# Keeps carriers' events as Parquet, a folder for each day. To see what it would do, with no broker:
#   siding check examples/carrier-events.yaml --sample examples/carrier-events.jsonl
#
# When a carrier turns `location` from a string into an object, its events no longer fit the column and become dead
# letters. DeadLetterShareHigh pages with the cause. Add the step below, restart, and bring them back:
#   siding replay carrier-events.dlq --execute
name: carrier-events
source:
  topics: [carrier.events]
# steps:
#   - map: .location |= (.city? // .)
sink:
  file:
    dir: ${BRONZE_DIR:bronze/carrier-events} # or s3://BUCKET/PREFIX
    format: parquet
    schema: carrier-event.schema.json
alerts:
  notify:
    - webhook: ${ALERT_WEBHOOK:http://localhost:8081/alerts}
