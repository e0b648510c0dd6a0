# bash completion for perfgate. Options come from --help, and probe names from `perfgate list`.
# shellcheck shell=bash

# Sets `words` and `current`. bash's own COMP_WORDS is also split at each ':' and '='.
_perfgate_split() {
	local line=${COMP_LINE:0:COMP_POINT}
	read -ra words <<<"${line//[\"\']/}"
	current=
	if [[ $line != *[[:space:]] ]]; then
		current=${words[-1]}
		unset 'words[-1]'
	fi
	if [[ $current == --*=* ]]; then
		words+=("${current%%=*}")
		current=${current#*=}
	fi
}

# Offers the lines of stdin that start with `current`. They are never expanded, since a profiled
# program chooses its own symbols.
_perfgate_offer() {
	local word replaced=$current
	[[ $COMP_WORDBREAKS == *:* && ${COMP_LINE:0:COMP_POINT} != *[\"\']"$current" ]] &&
		replaced=${current##*:}
	while IFS= read -r word; do
		[[ $word == "$current"* && $word != *[^[:alnum:]_:./@+,-]* ]] || continue
		COMPREPLY+=("${word:${#current}-${#replaced}}")
	done
	if [[ ${#COMPREPLY[@]} == 1 && ${COMPREPLY[0]} == *[:/] ]]; then
		compopt -o nospace 2>/dev/null
	fi
}

_perfgate_choices() {
	_perfgate_offer < <(printf '%s\n' "$@")
}

_perfgate_files() {
	compopt -o filenames 2>/dev/null
	mapfile -t COMPREPLY < <(compgen "${1:--f}" -- "$current")
}

# Prints the names that `perfgate list` gives, without fields and C++ parameters.
_perfgate_names() {
	"${words[0]}" list "$@" 2>/dev/null | sed "s/^'//; s/[ ('].*//"
}

_perfgate_user_probes() {
	local kind=${current%%:*} rest=${current#*:} i path pid=()
	for ((i = 2; i < ${#words[@]} - 1; i++)); do
		[[ ${words[i]} == -p || ${words[i]} == --pid ]] && pid=(-p "${words[i + 1]%%,*}")
	done
	if [[ $rest == */* && $rest != *:* ]]; then
		compgen -f -- "$rest" | while IFS= read -r path; do
			if [[ -d $path ]]; then echo "$kind:$path/"; else echo "$kind:$path:"; fi
		done
	else
		# With and without the binary, since either may have been typed.
		_perfgate_names "$current" "${pid[@]}" | sed 'p; s|:[^:]*/[^:]*:|:|' | sort -u
	fi
}

# The arguments are what may be typed first: kinds, and presets.
_perfgate_probes() {
	case $current in
	func:* | uprobe:* | uretprobe:* | usdt:*) _perfgate_offer < <(_perfgate_user_probes) ;;
	*:*) _perfgate_offer < <(_perfgate_names "$current") ;;
	*) _perfgate_choices "$@" ;;
	esac
}

_perfgate_rules() {
	local i bpffs=()
	for ((i = 2; i < ${#words[@]} - 1; i++)); do
		[[ ${words[i]} == --bpffs ]] && bpffs=(--bpffs "${words[i + 1]}")
	done
	_perfgate_offer < <("${words[0]}" status "${bpffs[@]}" 2>/dev/null |
		sed -En '2,$ s/^([^ :]+)  .*/\1/p')
}

# Completes the value of the option before the cursor, and fails if there is none.
_perfgate_value() {
	local presets
	case ${words[1]}:${words[-1]} in
	record:--during)
		mapfile -t presets < <(_perfgate_names presets)
		_perfgate_probes func: syscall: kernel: "${presets[@]}"
		;;
	record:--on | record:--off) _perfgate_probes tp: usdt: uprobe: uretprobe: kprobe: kretprobe: ;;
	*:-e | *:--event | *:--count) _perfgate_offer < <(_perfgate_names events) ;;
	*:--scope) _perfgate_choices thread process cpu all ;;
	*:--pacer) _perfgate_choices auto ioctl timer always ;;
	*:--budget) _perfgate_choices none ;;
	report:--rule) _perfgate_offer < <(ls /var/lib/perfgate 2>/dev/null) ;;
	*:--stacks) _perfgate_choices auto fp ;;
	*:--format) _perfgate_choices text json folded pprof perf html trace ;;
	*:-p | *:--pid) _perfgate_offer < <(cd /proc && printf '%s\n' [0-9]*) ;;
	*:--cgroup)
		_perfgate_offer < <([[ $current == /* ]] || cd /sys/fs/cgroup && compgen -d -S / -- "$current")
		;;
	*:--bpffs | watch:--folder) _perfgate_files -d ;;
	*:-o | *:--output | *:--bpf | report:--compare | daemon:-c | *:--config) _perfgate_files ;;
	*:-*) "${words[0]}" "${words[1]}" --help 2>/dev/null |
		grep -Eq -- "^ +(-., )?${words[-1]}(, --[a-z-]+)? [A-Z]" ;;
	*) return 1 ;;
	esac
}

_perfgate() {
	local words current
	COMPREPLY=()
	_perfgate_split
	if ((${#words[@]} == 1)); then
		_perfgate_offer < <("${words[0]}" --help | sed -n 's/^  \([a-z]*\)  .*/\1/p'; echo --help)
	elif [[ ${words[-1]} == -- && $current != */* ]]; then
		mapfile -t COMPREPLY < <(compgen -c -- "$current")
	elif [[ " ${words[*]} " == *" -- "* ]]; then
		_perfgate_files
	elif _perfgate_value; then
		return
	elif [[ $current == -* || ${words[1]} == record ]]; then
		_perfgate_offer < <("${words[0]}" "${words[1]}" --help 2>/dev/null |
			sed -En 's/^ +(-., )?(--[a-z-]+).*/\2/p')
	else
		case ${words[1]}:${#words[@]} in
		report:*) _perfgate_files ;;
		list:*) _perfgate_probes presets events tp: syscall: kprobe: usdt: func: ;;
		status:2 | ctl:2 | watch:*) _perfgate_rules ;;
		ctl:3) _perfgate_choices open close auto pause resume ;;
		esac
	fi
}

complete -F _perfgate perfgate
