	.file "prog.s"
	.include "macros.s"

# Cases 1 and 3 cannot happen. Their labels follow the last instruction of a
# part, so they have the address of whatever is placed next.
	.text
	.globl pick
	func pick
	cmp $4, %edi
	ja .Lcold_end
	mov %edi, %edi
	lea .Ltable(%rip), %rdx
	movslq (%rdx,%rdi,4), %rax
	add %rdx, %rax
	jmp *%rax
.Lzero:
	mov $10, %eax
	ret
.Lfour:
	mov $40, %eax
.Lreturn:
	ret
.Lhot_end:
	endfunc pick

	.globl neighbour
	func neighbour
	test %edi, %edi
	js neighbour.cold
.Lresume:
	lea 1(%rdi), %eax
	ret
	endfunc neighbour

	.section .text.unlikely, "ax"
	func pick.cold
	mov $20, %eax
	jmp .Lreturn
.Lcold_end:
	endfunc pick.cold

	func neighbour.cold
	neg %edi
	jmp .Lresume
	endfunc neighbour.cold

	.section .rodata
	.p2align 2
.Ltable:
	.long .Lzero - .Ltable, .Lhot_end - .Ltable, pick.cold - .Ltable
	.long .Lcold_end - .Ltable, .Lfour - .Ltable
