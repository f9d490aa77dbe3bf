# Nexmark's query 3: who in three states sells in one category.
name: nexmark-q3
params: {data: ../data/nexmark}

spouts:
  auctions:
    use: file
    with:
      path: "${data}/auctions-*.csv"
      format: csv
      fields: {id: int, seller: int, category: int, at: time-ms}
    parallelism: 2
    time: {field: at, lag: 4s}
  persons:
    use: file
    with:
      path: "${data}/persons-*.csv"
      format: csv
      fields: {id: int, name: string, city: string, state: string, at: time-ms}
    parallelism: 2
    time: {field: at, lag: 4s}

bolts:
  select:
    use: ../../examples/rust/nexmark-q3
    parallelism: 2
    inputs:
      auctions: {grouping: shuffle, port: auctions}
      persons: {grouping: shuffle, port: persons}
  sellers:
    use: join
    with: {kind: inner, within: 365d}
    parallelism: 2
    inputs:
      select.auctions: {fields: [seller]}
      select.persons: {fields: [id]}
  results:
    parallelism: 2
    inputs: {sellers: shuffle}
    use: stdout
    with: {format: csv, columns: {name: name, city: city, state: state, auction: id}}
