# Prints how often a web server gave each status in each minute, and saves the lines that are bad or late.
name: status-codes
params:
  input: data/access.log
  out: ../out/status-codes

spouts:
  log:
    use: file
    with: {path: "${input}"}

bolts:
  requests:
    use: ../examples/rust/requests
    parallelism: 2
    time: {field: at, lag: 1m}
    inputs: {log: shuffle}
  minutes:
    use: window
    with: {size: 1m, aggregate: {hits: count, bytes: sum(bytes)}}
    parallelism: 2
    inputs: {requests: {fields: [status]}}
  show:
    use: stdout
    with: {columns: {minute: start, status: status, hits: hits, bytes: bytes}}
    inputs: {minutes: global}
  rejects:
    use: file
    with: {dir: "${out}/rejects", existing: replace}
    inputs: {"*.errors": global, minutes.late: global}
