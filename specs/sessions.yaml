# Prints each visit to a web server: a client's requests, until it has made none for five minutes.
name: sessions
params:
  input: data/access.log
  out: ../out/sessions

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
  visits:
    use: window
    with:
      gap: 5m
      aggregate: {requests: count, pages: distinct(path), entry: first(path), exit: last(path), left: max(at)}
    parallelism: 2
    inputs: {requests: {fields: [client]}}
  show:
    use: stdout
    with: {columns: [client, start, left, requests, pages, entry, exit]}
    inputs: {visits: global}
  rejects:
    use: file
    with: {dir: "${out}/rejects", existing: replace}
    inputs: {"*.errors": global, visits.late: global}
