use crate::Metrics;

/// Running means by name, such as those of a loss's terms over all the minibatches of an update.
#[derive(Clone, Debug, Default)]
pub struct Means(Vec<Mean>);

#[derive(Clone, Debug)]
struct Mean {
    name: &'static str,
    sum: f64,
    count: f64,
}

impl Means {
    #[inline]
    pub fn add(&mut self, name: &'static str, value: impl Into<f64>) {
        self.add_sum(name, value.into(), 1.0);
    }

    #[inline]
    fn add_sum(&mut self, name: &'static str, sum: f64, count: f64) {
        // A loss adds to the same literals at every frame, and their addresses are quicker to compare than their text.
        let by_address = self.0.iter().position(|mean| std::ptr::eq(mean.name, name));
        match by_address.or_else(|| self.0.iter().position(|mean| mean.name == name)) {
            Some(place) => {
                self.0[place].sum += sum;
                self.0[place].count += count;
            }
            None => self.0.push(Mean { name, sum, count }),
        }
    }

    pub fn merge(&mut self, other: &Self) {
        other.0.iter().for_each(|mean| self.add_sum(mean.name, mean.sum, mean.count));
    }

    /// Each mean under the tag `group/name`.
    pub fn metrics(&self, group: &str) -> Metrics {
        self.0.iter().map(|mean| (format!("{group}/{}", mean.name), mean.sum / mean.count)).collect()
    }
}

#[test]
fn merged_means_are_over_all_the_values() {
    let mut means = Means::default();
    let mut other = Means::default();
    means.add("a", 1.0);
    other.add("b", 5.0);
    other.add(String::leak("a".into()), 2.0);
    other.add("a", 6.0);
    means.merge(&other);
    assert_eq!(means.metrics("x"), Metrics::from([("x/a".into(), 3.0), ("x/b".into(), 5.0)]));
}
