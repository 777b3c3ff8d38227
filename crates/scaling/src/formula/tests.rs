//! Formulas give what Go's expr gives, and none escapes the limits.

use super::*;

const VALUES: [(&str, Option<f64>); 9] = [
    ("a", Some(7.0)),
    ("b", Some(2.0)),
    ("trig_one", Some(1.5)),
    ("notifications", Some(3.0)),
    ("nil_rate", Some(4.0)),
    ("count", Some(5.0)),
    ("my-queue", Some(6.0)),
    ("down", None),
    ("gone", None),
];

fn compile(text: &str) -> Result<Formula, FormulaError> {
    Formula::compile(text, &VALUES.map(|(name, _)| name))
}

fn result(text: &str) -> Result<Option<f64>, FormulaError> {
    compile(text)?.evaluate(&VALUES)
}

#[test]
fn results_match_go_expr() {
    for (text, expected) in [
        ("a + trig_one * 2 - 1", 9.0),
        ("(a + b)/2", 4.5),
        ("7 / 2", 3.5),
        ("int(a) % 4", 3.0),
        ("-b ** 2 + 2 ^ 3 ^ 2", 508.0),
        ("a-1 - -b", 8.0),
        ("1_000 + 1e-1*10 + .5 + 0x1e+1", 1032.5),
        ("a == 7 && b != 3 ? 1 : 0", 1.0),
        ("not (a < b) and (b >= 2 or false) ? 1 : 0", 1.0),
        ("a in [1, 7] && b not in [3] ? 1 : 0", 1.0),
        ("a > 5 ? .5 : 1", 0.5),
        ("float(trig_one < 2 ? trig_one+b >= 2 ? 5 : 10 : 0)", 5.0),
        ("a > 9 ? 1 : a > 8 ? 2 : 3 + b", 5.0),
        ("if a > 9 { 1 } else if a > 5 { 2 } else { 3 }", 2.0),
        ("down ?? b ?? 8", 2.0),
        ("down ?? gone ?? 8", 8.0),
        ("down ?? -1", -1.0),
        ("(down ?? 1) + (a ?? 0) * 2", 15.0),
        ("1 + down ?? 2", 3.0),
        ("a > 1 ? down ?? 4 : b + 1", 4.0),
        ("down ?? max(a + 1, b)", 8.0),
        ("down == nil ? a : down", 7.0),
        ("max(a, b, 10) + min(a, 1) + max([a, b])", 18.0),
        (
            "abs(b - a) + ceil(trig_one) + floor(trig_one) + round(2.5)",
            11.0,
        ),
        (
            "mean([a, b]) + median([a, b, 3]) + sum([a, b]) + len([a])",
            17.5,
        ),
        ("count([a,trig_one],{#>1}) > 1 ? 5 : 0", 5.0),
        ("count([a, b], # > 5)", 1.0),
        ("[a, b] | map(# * 2) | sum()", 18.0),
        ("sum(filter([a, b, 9], {# > b}))", 16.0),
        ("reduce([a, b], #acc * #, 1)", 14.0),
        ("sort([b, a], 'desc')[0] + [a, b][-1]", 9.0),
        (
            "let total = a + b; let note = total / 2; note + total",
            13.5,
        ),
        ("a // the queue\n + /* and */ b", 9.0),
        ("notifications + nil_rate + count", 12.0),
        ("$env['my-queue'] + 1", 7.0),
    ] {
        assert_eq!(result(text), Ok(Some(expected)), "{text}");
    }
}

#[test]
fn nil_comes_out_as_none() {
    assert_eq!(result("down ?? gone"), Ok(None));
}

#[test]
fn mistakes_are_refused_when_compiling() {
    use FormulaError::*;
    for (text, error) in [
        ("", Unfinished),
        ("a +", Unfinished),
        ("(a", Unfinished),
        ("a /* b", Unfinished),
        ("a + * b", Syntax("* b".into())),
        ("a b", Syntax("b".into())),
        ("(a]", Syntax("]".into())),
        ("a @ b", Syntax("@ b".into())),
        ("a > 0 ? typo : 1", UnknownVariable("typo".into())),
        ("my-queue", UnknownVariable("my".into())),
        ("$env['other']", UnknownVariable("other".into())),
        ("sqrt(a)", UnknownFunction("sqrt".into())),
        ("down ?? 0 + b", MixedCoalescing),
        ("a > b", NotANumber),
        ("[a]", NotANumber),
        ("'5'", NotANumber),
    ] {
        assert_eq!(compile(text).unwrap_err(), error, "{text}");
    }
    assert!(matches!(compile("a % 2"), Err(Evaluation(_))));
}

#[test]
fn a_failure_at_run_time_is_an_error_and_never_a_number() {
    let run = |text| compile(text).unwrap().evaluate(&VALUES);
    assert_eq!(run("a / (b - 2)"), Err(FormulaError::NotFinite));
    assert_eq!(run("0 / 0"), Err(FormulaError::NotFinite));
    assert_eq!(run("a > 0 ? true : 1"), Err(FormulaError::NotANumber));
    assert!(matches!(run("down + 1"), Err(FormulaError::Evaluation(_))));
    assert!(matches!(
        run("max(down, 1)"),
        Err(FormulaError::Evaluation(_))
    ));
}

#[test]
fn only_triggers_in_use_need_a_value() {
    let formula = compile("a ?? 1").unwrap();
    assert_eq!(formula.evaluate(&[("a", Some(2.0))]), Ok(Some(2.0)));
    assert_eq!(
        formula.evaluate(&[("b", Some(2.0))]),
        Err(FormulaError::MissingValue("a".into()))
    );
}

fn nested(open: &str, core: &str, close: &str, depth: usize) -> String {
    format!("{}{core}{}", open.repeat(depth), close.repeat(depth))
}

#[test]
fn oversized_formulas_are_refused() {
    use FormulaError::*;
    for (text, error) in [
        (nested("(", "a", ")", 1_000_000), TooLong),
        (format!("max({}1)", "1,".repeat(255)), TooLong),
        (nested("a+", "a", "", 81), TooManyOperators),
        (nested("- ", "a", "", 81), TooManyOperators),
        (nested("(", "a", ")", 33), TooDeep),
        (nested("a > 1 ? 1 : ", "a", "", 33), TooDeep),
        (nested("a ?? ", "a", "", 33), TooDeep),
        (nested("if ", "a", "", 400), TooDeep),
        (nested("a[", "0", "]", 30), TooIntricate),
        (nested("if (", "a", ")", 16), TooIntricate),
    ] {
        assert_eq!(compile(&text).unwrap_err(), error, "{text:.60}");
    }
}

#[test]
fn the_largest_formulas_leave_a_quarter_of_a_threads_usual_stack_free() {
    let run = || {
        for (text, expected) in [
            (nested("b+", "b", "", 80), 162.0),
            (format!("max({}1)", "a,".repeat(254)), 7.0),
            (nested("1**", "1", "", 80), 1.0),
            (nested("", "a", "|abs()", 80), 7.0),
            (nested("abs(", "a", ")", 32), 7.0),
            (nested("abs(", &nested("b+", "b", "", 80), ")", 32), 162.0),
            (nested("sum([1], {", "a", "})", 15), 7.0),
            (format!("max({})", nested("[", "a", "]", 31)), 7.0),
            (nested("a < 1 ? 1 : ", "a", "", 32), 7.0),
            (nested("down ?? ", "a", "", 32), 7.0),
        ] {
            assert_eq!(result(&text), Ok(Some(expected)), "{text:.60}");
        }
    };
    let thread = std::thread::Builder::new()
        .stack_size(1536 << 10)
        .spawn(run);
    thread.unwrap().join().unwrap();
}

#[test]
fn hungry_formulas_are_refused_or_cut_off() {
    use FormulaError::*;
    let doubling = |first: &str, double: &str| {
        format!(
            "let x = {first}; {} len(x)",
            format!("let x = {double}; ").repeat(40)
        )
    };
    let forty = format!("[{}]", "1,".repeat(40));
    for (text, error) in [
        ("len(1..9999999999)".into(), Range),
        (
            "len(repeat('x', 9999999999))".into(),
            UnknownFunction("repeat".into()),
        ),
        (
            "1inrepeat('x', 9)".into(),
            Syntax("1inrepeat('x', 9)".into()),
        ),
        (doubling("[a]", "[x, x]"), TooCostly),
        (doubling("[a]", "concat(x, x)"), TooCostly),
        (doubling("'x'", "x + x"), TooCostly),
        (format!("len(reduce({forty}, [#acc, #acc], 1))"), TooCostly),
        (nested("sum([1,1,1,1,1], {", "1", "})", 15), TooCostly),
        (
            format!("let x = {forty}; {}", nested("sum(x, {", "1", "})", 15)),
            TooCostly,
        ),
    ] {
        assert_eq!(compile(&text).unwrap_err(), error, "{text:.60}");
    }
}

#[test]
fn a_cost_that_the_trial_run_misses_is_cut_off_later() {
    let costly = nested("sum([1,1,1,1,1], {", "1", "})", 15);
    let formula = compile(&format!("a > 0 ? {costly} : 0")).unwrap();
    assert_eq!(formula.evaluate(&VALUES), Err(FormulaError::TooCostly));
}

#[test]
fn a_panic_in_the_interpreter_becomes_an_error() {
    // The crate panics on a map whose value is not a literal.
    let error = compile("len({nil: a + 1})").unwrap_err();
    assert_eq!(
        error,
        FormulaError::Evaluation("the interpreter failed on it".into())
    );
}

#[test]
fn random_text_gives_an_error_or_a_finite_number() {
    let pieces: Vec<_> =
        "a|down|1|0x|.|e|é|'|\\|+|-|/|*|?|??|:|(|)|[|]|{|}|,|#|$env|let |=|;|max| "
            .split('|')
            .collect();
    let mut rng = fastrand::Rng::with_seed(3);
    let mut numbers = 0;
    for _ in 0..5000 {
        let text: String = (0..rng.usize(1..8))
            .map(|_| pieces[rng.usize(..pieces.len())])
            .collect();
        if let Ok(Some(number)) = result(&text) {
            assert!(number.is_finite(), "{text}");
            numbers += 1;
        }
    }
    assert!(numbers > 20, "only {numbers} texts were formulas");
}

#[test]
fn a_formula_is_small_and_can_be_shared() {
    fn size_if_shareable<T: Send + Sync>() -> usize {
        size_of::<T>()
    }
    assert!(size_if_shareable::<Formula>() <= 24);
}
