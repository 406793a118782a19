//! `[budget]` and `[prices]`: how much may be spent, and what each model costs.

use std::collections::BTreeMap;

use intutic_policy::budget::{Budget, Caps, Price, Prices, Usd};

use super::Section;
use crate::config::merge::{Layer, Merge};
use crate::config::reader::{Field, Reader};

const BUDGET: [&str; 5] = ["daily_usd", "run_usd", "node_usd", "request_usd", "max_turns"];
pub(crate) const PRICE_KEYS: [&str; 4] = ["input", "output", "cache_read", "cache_write"];

#[derive(Default)]
pub(crate) struct BudgetSection(Caps);

impl Section for BudgetSection {
    const KEYS: &[&str] = &BUDGET;

    fn read(reader: &mut Reader<'_>, table: Field<'_>) -> Self {
        let [daily, run, node, request, turns] = reader.table(table, &BUDGET);
        Self(Caps {
            daily: dollars(reader, daily),
            run: dollars(reader, run),
            node: dollars(reader, node),
            request: dollars(reader, request),
            turns: reader.count(turns).map(|turns| turns as u64),
        })
    }

    fn merge(&mut self, file: &Self, merge: &mut Merge) {
        let Self(Caps { daily, run, node, request, turns }) = *file;
        merge.cap(&mut self.0.daily, daily, "daily_usd");
        merge.cap(&mut self.0.run, run, "run_usd");
        merge.cap(&mut self.0.node, node, "node_usd");
        merge.cap(&mut self.0.request, request, "request_usd");
        merge.cap(&mut self.0.turns, turns, "max_turns");
    }
}

impl BudgetSection {
    pub(crate) fn has_caps(&self) -> bool {
        self.0 != Caps::default()
    }

    pub(crate) fn caps_dollars(&self) -> bool {
        Caps { turns: None, ..self.0 } != Caps::default()
    }
}

/// Each map is keyed by a model's name in lower case, which may end in `*`.
#[derive(Default)]
pub(crate) struct PricesSection {
    prices: BTreeMap<String, Price>,
    /// Filled only by merging. These are kept apart because many names match one model, and a user
    /// could otherwise override a managed price with a name that matches more closely.
    managed: BTreeMap<String, Price>,
}

impl Section for PricesSection {
    const KEYS: &[&str] = &[];

    fn read(reader: &mut Reader<'_>, table: Field<'_>) -> Self {
        let models = reader.open_table(table).into_iter();
        let prices = models
            .filter_map(|model| Some((model.key.trim().to_lowercase(), price(reader, model)?)));
        Self { prices: prices.collect(), managed: BTreeMap::new() }
    }

    fn merge(&mut self, file: &Self, merge: &mut Merge) {
        let Self { prices, managed: _ } = file;
        for (model, price) in prices {
            let mut merged = self.prices.remove(model);
            merge.protected_value(&mut merged, Some(price), |_| format!("the price of {model}"));
            let destination = match merge.layer {
                Layer::Primary | Layer::Trusted | Layer::Untrusted => &mut self.prices,
                Layer::Managed { .. } => &mut self.managed,
            };
            destination.extend(merged.map(|price| (model.clone(), price)));
        }
    }
}

impl PricesSection {
    /// Removes all prices but the managed ones, and describes them.
    pub(crate) fn keep_managed(&mut self) -> Vec<String> {
        let removed = std::mem::take(&mut self.prices).into_keys();
        removed.map(|model| format!("the price of {model}")).collect()
    }
}

fn price(reader: &mut Reader<'_>, model: Field<'_>) -> Option<Price> {
    if reader.open_table(model).iter().any(|field| field.value.is_table()) {
        let hint = r#"put a model's name in quotes if it has a dot, as in [prices."gpt-5.5"]"#;
        reader.error(model.offset, format!("`{}` holds another table; {hint}", model.key));
        return None;
    }
    if !model.value.is_table() {
        return None;
    }
    let [input, output, cache_read, cache_write] = reader.table(model, &PRICE_KEYS);
    reader.require(model, "input", input);
    reader.require(model, "output", output);
    let [input, output, cache_read, cache_write] =
        [input, output, cache_read, cache_write].map(|field| dollars(reader, field));
    Some(Price::new(input?, output?, cache_read, cache_write))
}

fn dollars(reader: &mut Reader<'_>, field: Option<Field<'_>>) -> Option<Usd> {
    let field = field?;
    let written = field.value.as_str().and_then(|text| text.parse().ok());
    let amount = written.or_else(|| Usd::from_dollars(field.number()?));
    reader.expect(field, amount, "an amount in US dollars, such as 2.50")
}

/// Turns the merged sections into the engine's budget.
pub(crate) fn budget(
    BudgetSection(caps): BudgetSection,
    PricesSection { prices, managed }: PricesSection,
) -> Budget {
    let mut all = Prices::default();
    prices.iter().for_each(|(model, price)| all.set(model, *price));
    managed.iter().for_each(|(model, price)| all.set_managed(model, *price));
    Budget { caps, prices: all }
}
