# Prints a web server's most visited pages, and saves its 5xx responses and the lines that do not parse.
name: access-log
params:
  input: data/access.log
  out: ../out/access-log

spouts:
  log:
    use: file
    with: {path: "${input}"}

bolts:
  requests:
    use: ../examples/rust/requests
    parallelism: 2
    inputs: {log: shuffle}
  count:
    use: ../examples/rust/count
    inputs: {requests.visits: {fields: [word]}}
  top:
    use: ../examples/rust/top
    with: {size: 5}
    inputs: {count: global}
  show:
    use: stdout
    with: {columns: {rank: rank, page: word, visits: count}}
    inputs: {top: global}
  faults:
    use: file
    with: {dir: "${out}/faults", format: csv, existing: replace, columns: [at, status, method, path, client]}
    inputs: {requests.faults: global}
  rejects:
    use: file
    with: {dir: "${out}/rejects", existing: replace}
    inputs: {"*.errors": global}
