/// Values by frames, in order. Straight lines join them, and the first and the last value hold beyond them.
#[derive(Clone, Debug, Default)]
pub struct Curve(pub Vec<(f64, f64)>);

impl Curve {
    /// The curve must have a point.
    pub fn at(&self, frames: f64) -> f64 {
        let next = self.0.partition_point(|point| point.0 < frames);
        match (next.checked_sub(1).map(|before| self.0[before]), self.0.get(next)) {
            (Some((x0, y0)), Some(&(x1, y1))) if x1 > frames => y0 + (y1 - y0) * (frames - x0) / (x1 - x0),
            (_, Some(&(_, value))) | (Some((_, value)), None) => value,
            (None, None) => f64::NAN,
        }
    }

    /// The mean height from one number of frames to another that is no smaller.
    pub fn mean_between(&self, from: f64, to: f64) -> f64 {
        if from == to {
            return self.at(to);
        }
        let inner = self.0.iter().copied().filter(|point| from < point.0 && point.0 < to);
        let mut area = 0.0;
        let mut before = (from, self.at(from));
        for point in inner.chain([(to, self.at(to))]) {
            area += (point.0 - before.0) * (point.1 + before.1) / 2.0;
            before = point;
        }
        area / (to - from)
    }
}

#[test]
fn a_curve_is_joined_by_lines_and_holds_its_ends() {
    let curve = Curve(vec![(10.0, 1.0), (20.0, 3.0)]);
    assert_eq!([0.0, 10.0, 15.0, 20.0, 99.0].map(|frames| curve.at(frames)), [1.0, 1.0, 2.0, 3.0, 3.0]);
    assert_eq!([curve.mean_between(0.0, 40.0), curve.mean_between(10.0, 15.0)], [2.25, 1.5]);
}
