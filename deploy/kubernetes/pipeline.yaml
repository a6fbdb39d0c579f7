name: repayments
source:
  topics: [repayment-event]
steps:
  - remove: [".bills[].forwardRepayments"]
sink:
  http:
    url: "http://cases.internal/loans/{{ .loan_id }}"
    method: PUT
# Keep it 10 seconds or more below the pod's terminationGracePeriodSeconds.
shutdown_timeout: 20s
listen: 0.0.0.0:9464
