	.file "prog.s"
	.include "macros.s"

	.text
	.globl alive
	func alive
	test %edi, %edi
	js alive.cold
.Lresume:
	lea 1(%rdi), %eax
	ret
	endfunc alive

	.section .text.unlikely, "ax"
	func alive.cold
	neg %edi
	jmp .Lresume
	endfunc alive.cold

# Defect: there is no function called removed, and nothing leads here.
	func removed.cold
	mov $7, %eax
	ud2
	endfunc removed.cold
