# PUTs each paid repayment to an API, in partition order. To see what it would do, with no broker:
#   siding check examples/repayments.yaml --sample examples/repayments.jsonl
name: repayments
source:
  topics: [repayment-event]
  order: partition
steps:
  - validate: repayment.schema.json
  - filter: .status == "paid"
  # The API never reads this field, and it can take a body over the gateway's 1 MB limit.
  - remove: [".bills[].forwardRepayments"]
sink:
  http:
    url: "${CASES_URL:http://localhost:8080}/loans/{{ .loan_id }}"
    method: PUT
listen: 127.0.0.1:9464
alerts:
  notify:
    - webhook: ${ALERT_WEBHOOK:http://localhost:8081/alerts}
