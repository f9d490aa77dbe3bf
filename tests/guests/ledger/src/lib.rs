//! Three ports: payments add to a card's keyed state, closures delete it, and rules are broadcast.

use gale::{Broadcast, Error, Keyed, Output, Result, Tuple};

#[derive(Tuple)]
struct Payment<'a> {
    card: Option<&'a str>,
    amount: i64,
}

#[derive(Tuple)]
struct Closure;

#[derive(Tuple, Clone, Default)]
struct Rule {
    limit: i64,
}

#[derive(Tuple, Clone, Default)]
struct Account {
    total: i64,
    history: String,
}

#[derive(Tuple)]
struct Receipt<'a> {
    card: Option<&'a str>,
    total: i64,
    history: &'a str,
    is_new: bool,
}

struct Ledger;

#[gale::bolt]
impl Ledger {
    fn process(
        payment: Payment,
        rule: &Broadcast<Rule>,
        account: &mut Keyed<Account>,
        out: &mut Output<Receipt>,
    ) -> Result {
        let is_new = account.is_new();
        account.total += payment.amount;
        account.history += &format!("{:+}", payment.amount);
        out.emit(Receipt { card: payment.card, total: account.total, history: &account.history, is_new });
        if payment.amount > rule.limit {
            return Err(Error::new("over the limit"));
        }
        Ok(())
    }

    #[port]
    fn closures(_: Closure, account: &mut Keyed<Account>) {
        account.delete();
    }

    #[port]
    fn rules(new: Rule, rule: &mut Broadcast<Rule>) {
        **rule = new;
    }
}
