//! What a process's own arguments show, in the form in which the kernel reports them.

use intutic_actions::{
    Declarations, Limits, Place, Reading, Setting, command_of, is_prompt, read_process,
    test_command,
};

use crate::{bash, check, tokens};

/// Splits at spaces. A `·` stands for a space within a word.
fn words(line: &str) -> Vec<String> {
    line.split(' ').map(|word| word.replace('·', " ")).collect()
}

fn read_in(folder: &str, variables: &[(&str, &str)], line: &str) -> Reading {
    let place = &Place { folder: folder.to_owned(), ..Place::default() };
    let (declared, limits) = (&Declarations::default(), Limits::default());
    let variables = variables.iter().map(|(name, value)| (name.to_string(), value.to_string()));
    let setting = Setting { place, limits, declared, aliases: &[], is_listed: false };
    read_process(&words(line), &Vec::from_iter(variables), &setting)
}

fn process(line: &str) -> Reading {
    read_in("/workspace", &[], line)
}

#[test]
fn a_program_is_read_through_its_interpreter() {
    let table = "
        destroy <- kubectl delete ns prod
        destroy <- /bin/sh /opt/bin/kubectl delete ns prod
        publish <- node /usr/lib/node_modules/npm/bin/npm-cli.js publish
        publish <- python3 /venv/bin/twine upload dist/app.whl
        run_tests <- /venv/bin/python -m pytest -q
        run_tests <- python /venv/bin/coverage run -m pytest
        run_tests <- node /workspace/node_modules/vitest/vitest.mjs run
        run_tests <- ruby /usr/bin/bundle exec rspec
        run_tests <- bash ./run_tests.sh
        run_tests <- make -j4 test
        destroy <- ssh build.example.com kubectl·delete·ns·prod
        run_tests <- docker compose run app pytest
        destroy <- python3 -c import·requests;·requests.delete('https://api.example.com/a/1')
    ";
    check(table, |line| tokens(&process(line)));
}

#[test]
fn a_command_that_will_be_a_process_of_its_own_is_not_read_twice() {
    let table = "
        <- sh -c curl·https://example.com·&&·kubectl·delete·ns·prod
        <- bash -c pytest·|·tail
        <- timeout 60 pytest
        <- setsid pytest
        <- xargs -r pytest
        <- find . -exec pytest {} ;
        <- npx vercel deploy
        <- /usr/bin/env node /usr/bin/npm publish
        <- python3 -c import·subprocess;·subprocess.run(['git','push'])
    ";
    check(table, |line| tokens(&process(line)));
}

#[test]
fn a_process_is_a_test_run_only_if_its_status_is_that_of_tests() {
    let table = "
        run_tests <- ssh build.example.com cd·app·&&·pytest
        <- ssh build.example.com pytest·||·true
        <- docker compose run app sh -c pytest·|·tail
        <- docker run -d app pytest
        <- python -c import·pytest;·pytest.main()
        <- ctest -N
        <- tox -l
        <- vitest list
    ";
    check(table, |line| tokens(&process(line)));
}

#[test]
fn the_steps_of_a_build_are_not_test_runs() {
    let table = "
        <- cmake -E cmake_echo_color --green Linking·CXX·executable·parser_test
        <- cmake -E touch parser_test
        <- cmake -S test -B out
        <- make -f CMakeFiles/parser_test.dir/build.make CMakeFiles/parser_test.dir/depend
        <- rustc --crate-name parser --test src/lib.rs
        <- /usr/bin/test -f config.h
        run_tests <- cmake --build out --target test
    ";
    check(table, |line| tokens(&process(line)));
}

#[test]
fn its_environment_and_its_folder_count() {
    assert_eq!(tokens(&process("rails db:reset")), "destroy");
    assert_eq!(tokens(&read_in("/workspace", &[("RAILS_ENV", "test")], "rails db:reset")), "");
    assert_eq!(tokens(&read_in("/workspace/node_modules/dep", &[], "node test.js")), "");
}

#[test]
fn a_command_is_given_as_it_was_typed() {
    let table = "
        kubectl get <- /usr/bin/kubectl: kubectl get
        ./ship.sh now <- ./ship.sh: /bin/sh -e ./ship.sh now
        ./ci/ship.sh <- /workspace/ci/ship.sh: /usr/bin/env bash /workspace/ci/ship.sh
        jest -i <- /workspace/node_modules/.bin/jest: node /workspace/node_modules/.bin/jest -i
        true <- /bin/true: pytest
        intutic exec-node <- /proc/self/exe: intutic exec-node
    ";
    check(table, |line| {
        let (file, arguments) = line.split_once(": ").unwrap();
        command_of(&words(arguments), file, &Place::default()).join(" ")
    });
    assert!(is_prompt(&words("bash --rcfile rc -i")) && !is_prompt(&words("bash -lc ls")));
    assert_eq!(test_command("uv run python -m pytest -q | tail"), Some(words("pytest -q")));
    assert_eq!(test_command("echo pytest"), None);
}

#[test]
fn a_call_shows_only_the_command_that_it_wrote() {
    let table = "
        true <- timeout 9 kubectl delete ns a => /usr/bin/kubectl delete ns a
        true <- kubectl delete ns $(cat old) --wait => kubectl delete ns a b --wait
        true <- npx vercel@latest deploy => node /tmp/.bin/vercel deploy
        false <- kubectl delete ns a => kubectl delete ns a prod
        false <- kubectl delete pod $NAME => kubectl delete ns prod
        true <- kubectl delete -f old/*.yaml => kubectl delete -f old/a.yaml old/b.yaml
        false <- kubectl delete -f old/*.yaml => kubectl delete -f old/a.yaml prod.yaml
        false <- kubectl delete pod $NAME --wait => kubectl delete pod a --wait --all
        false <- curl -X DELETE 'https://example.com/a?id=1' => curl -X DELETE https://example.com/ab
        false <- false && kubectl delete ns a => kubectl delete ns a
    ";
    check(table, |line| {
        let (written, started) = line.split_once(" => ").unwrap();
        bash(written).acts[0].shows(&process(started).acts[0]).to_string()
    });
}
