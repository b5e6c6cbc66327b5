#!/usr/bin/env bats
# Every Move package in contracts/, through the real compiler and virtual machine.
# agent/ledger/tests/replay holds the local ledger to the same code.

bats_require_minimum_version 1.5.0

setup() {
	cd "$BATS_TEST_DIRNAME/.." || return
}

# untested PACKAGE: names each abort code that no test expects, and each public function that no test calls.
untested() {
	local source module name tests
	tests=$(find "$1/tests" -name '*.move' -exec sed 's|//.*||' {} +)
	for source in "$1"/sources/*.move; do
		module=$(basename "$source" .move)
		while read -r name; do
			grep -Eq "expected_failure\(abort_code = (\w+::)?$module::$name\b" <<<"$tests" || echo "$module::$name"
		done < <(sed -En 's/^const (E[A-Z][a-z]\w*): u64.*/\1/p' "$source")
		while read -r name; do
			grep -Ev '^(public )?fun ' <<<"$tests" | grep -Eq "\b$name(<.*>)?\(" || echo "$module::$name"
		done < <(sed -En '/^#\[test_only\]/{n;d}; s/^(public |entry )+fun (\w+).*/\2/p' "$source")
	done
}

# sample <SOURCE: a package in $sample with one module, `sample`.
sample() {
	sample=$BATS_TEST_TMPDIR/sample
	mkdir -p "$sample"/{sources,tests}
	printf '[package]\nname = "sample"\nedition = "2024"\n' >"$sample/Move.toml"
	cat <(echo 'module sample::sample;') - >"$sample/sources/sample.move"
}

@test "the Move tests pass" {
	for package in contracts/*/; do
		run -0 scripts/move test "$package"
		[[ $output =~ Total\ tests:\ [1-9] ]]
	done
}

@test "every abort code and every public function has a test" {
	for package in contracts/*/; do
		run -0 untested "$package"
		[[ -z $output ]]
	done
}

@test "an abort code or function without a test is noticed" {
	sample <<-'END'
		const ETested: u64 = 1;
		const ETest: u64 = 2;
		public fun called() {}
		public fun forgotten() {}
	END
	cat >"$sample/tests/tests.move" <<-'END'
		#[test, expected_failure(abort_code = sample::ETested)]
		fun forgotten() {
		    sample::called(); // forgotten()
		}
	END
	run -0 untested "$sample"
	[[ $output == $'sample::ETest\nsample::forgotten' ]]
}

@test "each package fits Sui's limit of 102,400 bytes" {
	for package in contracts/*/; do
		run -0 --separate-stderr scripts/move build "$package"
		size=$(jq -r '.modules[]' <<<"$output" | base64 --decode | wc -c)
		echo "$package has $size bytes of bytecode"
		# The limit also counts the names of modules and types, and the table of dependencies.
		((0 < size && size < 102400 - 8192))
	done
}

@test "a compiler warning fails the build" {
	sample <<<'public fun f() { let unused = 1u8; }'
	run -1 scripts/move build "$sample"
	[[ $output == *"unused variable"* ]]
}

@test "a filter picks among the package's tests and added ones, and a failing test fails the run" {
	sample <<<'#[test] fun left_out() { abort 1 }'
	mkdir "$BATS_TEST_TMPDIR/more"
	echo 'module sample::more; #[test] fun added() { abort 2 }' >"$BATS_TEST_TMPDIR/more/more.move"
	run ! scripts/move test "$sample" --with "$BATS_TEST_TMPDIR/more" more::add
	[[ $output == *"Total tests: 1; passed: 0; failed: 1"* && $output != *left_out* ]]
}
