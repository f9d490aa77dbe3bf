# Prints each burst of payments on a card that meets a rule. With `--set follow=true`, rules and payments can be added as it runs.
name: fraud
params: {payments: data/payments.csv, rules: data/rules.csv, follow: false}

spouts:
  rules:
    use: file
    with:
      path: "${rules}"
      follow: ${follow}
      format: csv
      fields: {rule: string, payments: int, total: float, countries: int}
  payments:
    use: file
    with:
      path: "${payments}"
      follow: ${follow}
      format: csv
      fields: {at: time, card: string, amount: float, country: string}
    after: [rules]
    time: {field: at, lag: 30s, idle: 10s}

bolts:
  bursts:
    use: window
    with:
      gap: 2m
      aggregate: {payments: count, total: sum(amount), countries: distinct(country)}
      late: drop
    parallelism: 2
    inputs: {payments: {fields: [card]}}
  fraud:
    use: ../examples/rust/fraud
    parallelism: 2
    keep: [card, start, payments, total, countries]
    inputs:
      bursts: shuffle
      rules: {grouping: all, port: rules}
  show:
    use: stdout
    inputs: {fraud: global}
