use neurochain_shared::{Address, Amount, Hash, Output};

use super::{ListError, MAX_PAYMENTS, PaymentList, amount};

fn address(seed: u8) -> Address {
    Address::from_key_hash(Hash::of(&[seed]))
}

/// `@1` and `@2` stand for addresses.
fn parse(text: &str) -> Result<PaymentList, ListError> {
    let upper = address(1).to_string().to_uppercase();
    let text = text.replace("@1", &address(1).to_string()).replace("@2", &address(2).to_string());
    PaymentList::parse(&text.replace("@UPPER", &upper))
}

fn errors(text: &str) -> Vec<String> {
    match parse(text) {
        Err(ListError::Rows(errors)) => errors.iter().map(ToString::to_string).collect(),
        other => panic!("{text:?} gave {other:?}"),
    }
}

#[test]
fn a_list_gives_the_same_payments_however_it_was_saved() {
    let expected = [
        Output { to: address(1), amount: Amount(1_250_500_000), memo: "rent, May".into() },
        Output::new(address(2), Amount(3_000_000)),
    ];
    for text in [
        "address,amount,memo\n@1,1250.5,\"rent, May\"\n@2,3,\n",
        "\u{feff}address,amount,memo\r\n@1,1250.5,\"rent, May\"\r\n@2,3",
        "address,amount,memo\r@1,\"1,250.50\",\"rent, May\"\r@2,3.000000000\r",
        "sep=;\nAddress;AMOUNT;Memo\n@1;1.250,50;rent, May\n@2;3,00;\n",
        "memo\tamount\taddress\nrent, May\t1 250,5\t @UPPER \n\t3 NRO\t@2\n",
        "Payroll, May,,\n\n,,\n,Name,Amount ,Address,Memo,\n,Ann,1250.5,@1,\"rent, May\",\n,,,,\n\n,Bo,3,@2,,\n",
    ] {
        assert_eq!(parse(text).unwrap().outputs, expected, "{text:?}");
    }
}

#[test]
fn a_memo_loses_its_quotes_and_keeps_what_is_inside_them() {
    for (row, memo) in [
        ("@1, 5, \"invoice 7\"", "invoice 7"),
        ("\"@1\" ,\t\" 5 \" , \"rent, May\" \n", "rent, May"),
        ("@1,5,\"  two \"\" spaces  \"", "  two \" spaces  "),
        ("@1,5,\u{a0}\"a \n b\"\n", "a \n b"),
        ("@1,5,  a 12\" pipe  ", "a 12\" pipe"),
        ("@1,5,\"never closed \n", "never closed"),
    ] {
        let outputs = parse(&format!("address, \"amount\", memo\n{row}")).unwrap().outputs;
        assert_eq!(outputs, [Output { to: address(1), amount: Amount(5_000_000), memo: memo.into() }], "{row:?}");
    }
}

#[test]
fn utf_16_is_read_and_other_encodings_are_refused_with_their_line() {
    let read = |bytes: Vec<u8>| {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        PaymentList::read(file.path())
    };
    let text = format!("address\tamount\tmemo\r{0}\t1\r{0}\t21.5\tcafé\r", address(1));
    let marked = format!("\u{feff}{text}");
    for unit in [u16::to_le_bytes, u16::to_be_bytes] {
        let list = read(marked.encode_utf16().flat_map(unit).collect()).unwrap();
        assert_eq!((list.outputs[1].amount, list.outputs[1].memo.as_str()), (Amount(21_500_000), "café"));
        assert!(matches!(read(text.encode_utf16().flat_map(unit).collect()), Err(ListError::Encoding(1))));
    }
    let refusal = read(encoding_rs::WINDOWS_1252.encode(&text).0.into()).unwrap_err();
    assert_eq!(refusal.to_string(), "line 3 is not UTF-8 text: save the file as \"CSV UTF-8\"");
    let huge = tempfile::NamedTempFile::new().unwrap();
    huge.as_file().set_len(2 << 30).unwrap();
    assert!(PaymentList::read(huge.path()).unwrap_err().to_string().contains("64 MiB"));
}

#[test]
fn every_error_names_its_row() {
    let text =
        "Title\r\n\r\naddress,amount\r\n@1,1\r\n\r\n\r\n@1x,2\r\n@2,0\r\n,\r\n@2,1.0000001\r\nTotal,4\r\n@2\r\n@2,-1";
    let expected = [
        (7, "62 characters"),
        (8, "above zero"),
        (10, "six decimals"),
        (11, "starts with"),
        (12, "amount is missing"),
        (13, "not an amount"),
    ];
    let errors = errors(text);
    assert_eq!(errors.len(), expected.len(), "{errors:?}");
    for (error, (row, cause)) in errors.iter().zip(expected) {
        assert!(error.starts_with(&format!("row {row}: ")) && error.contains(cause), "{error}");
    }
}

#[test]
fn an_amount_with_two_readings_is_refused() {
    for text in [
        "address,amount\n@1,\"1,000\"",
        "address,amount\n@1,1,000",
        "address,amount,memo\n@1,1,500\n@2,2,rent",
        "address,amount,memo\n@1,1,000\n@2,2,7",
        "address;amount\n@1;1,000\n@2;2,5",
        "address;amount\n@1;1.000",
        "address,amount\n@1,1.000\n@2,\"2,5\"",
    ] {
        let errors = errors(text);
        assert!(errors.len() == 1 && errors[0].starts_with("row 2") && errors[0].contains("two ways"), "{errors:?}");
    }
    let amounts = |text| parse(text).unwrap().outputs.iter().map(|output| output.amount.0).collect::<Vec<_>>();
    assert_eq!(amounts("address,amount\n@1,1.125"), [1_125_000]);
    assert_eq!(amounts("address;amount\n@1;1.125\n@2;0.5"), [1_125_000, 500_000]);
    assert_eq!(amounts("address,amount,memo\n@1,1,101\n@2,2,102"), [1_000_000, 2_000_000]);
}

#[test]
fn an_amount_with_one_reading_is_read() {
    for (cell, unro) in [
        ("0,125", 125_000),
        ("1234,567", 1_234_567_000),
        ("1,000,000", 1_000_000_000_000),
        (".5", 500_000),
        ("10.0", 10_000_000),
    ] {
        assert_eq!(amount::parse(cell, false), Ok(Amount(unro)), "{cell}");
    }
    for cell in ["1,00,0", "1.2.3", "1E+06", "$5", "(5)", "1 2", ".", "1.250 500", "1,250 500"] {
        assert!(amount::parse(cell, true).is_err(), "{cell}");
    }
}

#[test]
fn no_payment_is_dropped_in_silence() {
    assert!(errors("@1,5\naddress,amount\n@2,1")[0].contains("above the header"));
    assert!(errors("address,amount,memo\n@1,5,\"rent\n@2,1,food")[0].contains("not closed"));
    assert!(errors("address,amount,Amount\n@1,5,6")[0].contains("two columns"));
    assert!(errors("address,amount\n@1,12,5")[0].contains("more cells"));
    assert_eq!(parse("address,amount,mmeo\n@1,5,x").unwrap().ignored_columns, ["mmeo"]);
    assert!(matches!(parse("@1,5\n"), Err(ListError::NoHeader)));
    assert!(matches!(parse("address,amount\n\n"), Err(ListError::Empty)));
    assert!(matches!(parse(&format!("address,amount\n{}", "x,1\n".repeat(MAX_PAYMENTS + 1))), Err(ListError::TooLong)));
}
