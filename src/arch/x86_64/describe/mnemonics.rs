//! The names of x86-64 mnemonics. They enter hashes that stored profiles hold, so they never change.

use std::sync::LazyLock;

use iced_x86::Mnemonic;

use crate::arch::Class;

/// By the decoder's number for the mnemonic. One that is not listed here is `(bad)`.
pub(super) static NAMES: LazyLock<Vec<(&str, Class)>> = LazyLock::new(|| {
    let spellings = SPELLINGS.to_ascii_lowercase().leak();
    let mut names = vec![("(bad)", Class::Other); Mnemonic::values().len()];
    for (&mnemonic, name) in LISTED.iter().zip(spellings.split_terminator(' ')) {
        names[mnemonic as usize] = (name, Class::of(name));
    }
    names
});

/// A mnemonic that the decoder renames stops the build here.
macro_rules! list {
    ($($name:ident)*) => {
        const LISTED: &[Mnemonic] = &[$(Mnemonic::$name),*];
        const SPELLINGS: &str = concat!($(stringify!($name), " "),*);
    };
}

list! {
    Aaa Aad Aadd Aam Aand Aas Adc Adcx Add Addpd Addps Addsd Addss Addsubpd Addsubps Adox Aesdec
    Aesdec128kl Aesdec256kl Aesdeclast Aesdecwide128kl Aesdecwide256kl Aesenc Aesenc128kl
    Aesenc256kl Aesenclast Aesencwide128kl Aesencwide256kl Aesimc Aeskeygenassist Altinst And
    Andn Andnpd Andnps Andpd Andps Aor Arpl Axor Bb0_reset Bb1_reset Bextr Blcfill Blci Blcic
    Blcmsk Blcs Blendpd Blendps Blendvpd Blendvps Blsfill Blsi Blsic Blsmsk Blsr Bndcl Bndcn
    Bndcu Bndldx Bndmk Bndmov Bndstx Bound Bsf Bsr Bswap Bt Btc Btr Bts Bzhi Call Cbw
    Ccs_encrypt Ccs_hash Cdq Cdqe Cl1invmb Clac Clc Cld Cldemote Clevict0 Clevict1 Clflush
    Clflushopt Clgi Cli Clrssbsy Clts Clui Clwb Clzero Cmc Cmova Cmovae Cmovb Cmovbe Cmove Cmovg
    Cmovge Cmovl Cmovle Cmovne Cmovno Cmovnp Cmovns Cmovo Cmovp Cmovs Cmp Cmpbexadd Cmpbxadd
    Cmplexadd Cmplxadd Cmpnbexadd Cmpnbxadd Cmpnlexadd Cmpnlxadd Cmpnoxadd Cmpnpxadd Cmpnsxadd
    Cmpnzxadd Cmpoxadd Cmppd Cmpps Cmppxadd Cmpsb Cmpsd Cmpsq Cmpss Cmpsw Cmpsxadd Cmpxchg
    Cmpxchg16b Cmpxchg8b Cmpzxadd Comisd Comiss Cpu_read Cpu_write Cpuid Cqo Crc32 Cvtdq2pd
    Cvtdq2ps Cvtpd2dq Cvtpd2pi Cvtpd2ps Cvtpi2pd Cvtpi2ps Cvtps2dq Cvtps2pd Cvtps2pi Cvtsd2si
    Cvtsd2ss Cvtsi2sd Cvtsi2ss Cvtss2sd Cvtss2si Cvttpd2dq Cvttpd2pi Cvttps2dq Cvttps2pi
    Cvttsd2si Cvttss2si Cwd Cwde Daa Das Db Dd Dec Delay Div Divpd Divps Divsd Divss Dmint Dppd
    Dpps Dq Dw Emms Encls Enclu Enclv Encodekey128 Encodekey256 Endbr32 Endbr64 Enqcmd Enqcmds
    Enter Erets Eretu Extractps Extrq F2xm1 Fabs Fadd Faddp Fbld Fbstp Fchs Fclex Fcmovb Fcmovbe
    Fcmove Fcmovnb Fcmovnbe Fcmovne Fcmovnu Fcmovu Fcom Fcomi Fcomip Fcomp Fcompp Fcos Fdecstp
    Fdisi Fdiv Fdivp Fdivr Fdivrp Femms Feni Ffree Ffreep Fiadd Ficom Ficomp Fidiv Fidivr Fild
    Fimul Fincstp Finit Fist Fistp Fisttp Fisub Fisubr Fld Fld1 Fldcw Fldenv Fldl2e Fldl2t
    Fldlg2 Fldln2 Fldpi Fldz Fmul Fmulp Fnclex Fndisi Fneni Fninit Fnop Fnsave Fnsetpm Fnstcw
    Fnstdw Fnstenv Fnstsg Fnstsw Fpatan Fprem Fprem1 Fptan Frichop Frinear Frint2 Frndint Frstor
    Frstpm Fsave Fscale Fsetpm Fsin Fsincos Fsqrt Fst Fstcw Fstdw Fstenv Fstp Fstpnce Fstsg
    Fstsw Fsub Fsubp Fsubr Fsubrp Ftst Ftstp Fucom Fucomi Fucomip Fucomp Fucompp Fxam Fxch
    Fxrstor Fxrstor64 Fxsave Fxsave64 Fxtract Fyl2x Fyl2xp1 Getsec Getsecq Gf2p8affineinvqb
    Gf2p8affineqb Gf2p8mulb Haddpd Haddps Hlt Hreset Hsubpd Hsubps Ibts Idiv Imul In Inc Incsspd
    Incsspq Insb Insd Insertps Insertq Insw Int Int1 Int3 Into Invd Invept Invlpg Invlpga
    Invlpgb Invpcid Invvpid Iret Iretd Iretq Ja Jae Jb Jbe Jcxz Je Jecxz Jg Jge Jknzd Jkzd Jl
    Jle Jmp Jmpe Jne Jno Jnp Jns Jo Jp Jrcxz Js Kaddb Kaddd Kaddq Kaddw Kand Kandb Kandd Kandn
    Kandnb Kandnd Kandnq Kandnr Kandnw Kandq Kandw Kconcath Kconcatl Kextract Kmerge2l1h
    Kmerge2l1l Kmov Kmovb Kmovd Kmovq Kmovw Knot Knotb Knotd Knotq Knotw Kor Korb Kord Korq
    Kortest Kortestb Kortestd Kortestq Kortestw Korw Kshiftlb Kshiftld Kshiftlq Kshiftlw
    Kshiftrb Kshiftrd Kshiftrq Kshiftrw Ktestb Ktestd Ktestq Ktestw Kunpckbw Kunpckdq Kunpckwd
    Kxnor Kxnorb Kxnord Kxnorq Kxnorw Kxor Kxorb Kxord Kxorq Kxorw Lahf Lar Lddqu Ldmxcsr Lds
    Ldtilecfg Lea Leave Les Lfence Lfs Lgdt Lgs Lidt Lkgs Lldt Llwpcb Lmsw Loadall Loadiwkey
    Lodsb Lodsd Lodsq Lodsw Loop Loope Loopne Lsl Lss Ltr Lwpins Lwpval Lzcnt Maskmovdqu
    Maskmovq Maxpd Maxps Maxsd Maxss Mcommit Mfence Minpd Minps Minsd Minss Monitor Monitorx
    Montmul Mov Movapd Movaps Movbe Movd Movddup Movdir64b Movdiri Movdq2q Movdqa Movdqu Movhlps
    Movhpd Movhps Movlhps Movlpd Movlps Movmskpd Movmskps Movntdq Movntdqa Movnti Movntpd
    Movntps Movntq Movntsd Movntss Movq Movq2dq Movsb Movsd Movshdup Movsldup Movsq Movss Movsw
    Movsx Movsxd Movupd Movups Movzx Mpsadbw Mul Mulpd Mulps Mulsd Mulss Mulx Mwait Mwaitx Neg
    Nop Not Or Orpd Orps Out Outsb Outsd Outsw Pabsb Pabsd Pabsw Packssdw Packsswb Packusdw
    Packuswb Paddb Paddd Paddq Paddsb Paddsiw Paddsw Paddusb Paddusw Paddw Palignr Pand Pandn
    Pause Paveb Pavgb Pavgusb Pavgw Pblendvb Pblendw Pbndkb Pclmulqdq Pcmpeqb Pcmpeqd Pcmpeqq
    Pcmpeqw Pcmpestri Pcmpestri64 Pcmpestrm Pcmpestrm64 Pcmpgtb Pcmpgtd Pcmpgtq Pcmpgtw
    Pcmpistri Pcmpistrm Pcommit Pconfig Pdep Pdistib Pext Pextrb Pextrd Pextrq Pextrw Pf2id
    Pf2iw Pfacc Pfadd Pfcmpeq Pfcmpge Pfcmpgt Pfmax Pfmin Pfmul Pfnacc Pfpnacc Pfrcp Pfrcpit1
    Pfrcpit2 Pfrcpv Pfrsqit1 Pfrsqrt Pfrsqrtv Pfsub Pfsubr Phaddd Phaddsw Phaddw Phminposuw
    Phsubd Phsubsw Phsubw Pi2fd Pi2fw Pinsrb Pinsrd Pinsrq Pinsrw Pmachriw Pmaddubsw Pmaddwd
    Pmagw Pmaxsb Pmaxsd Pmaxsw Pmaxub Pmaxud Pmaxuw Pminsb Pminsd Pminsw Pminub Pminud Pminuw
    Pmovmskb Pmovsxbd Pmovsxbq Pmovsxbw Pmovsxdq Pmovsxwd Pmovsxwq Pmovzxbd Pmovzxbq Pmovzxbw
    Pmovzxdq Pmovzxwd Pmovzxwq Pmuldq Pmulhriw Pmulhrsw Pmulhrw Pmulhuw Pmulhw Pmulld Pmullw
    Pmuludq Pmvgezb Pmvlzb Pmvnzb Pmvzb Pop Popa Popad Popcnt Popf Popfd Popfq Por Prefetch
    Prefetchit0 Prefetchit1 Prefetchnta Prefetcht0 Prefetcht1 Prefetcht2 Prefetchw Prefetchwt1
    Psadbw Pshufb Pshufd Pshufhw Pshuflw Pshufw Psignb Psignd Psignw Pslld Pslldq Psllq Psllw
    Psmash Psrad Psraw Psrld Psrldq Psrlq Psrlw Psubb Psubd Psubq Psubsb Psubsiw Psubsw Psubusb
    Psubusw Psubw Pswapd Ptest Ptwrite Punpckhbw Punpckhdq Punpckhqdq Punpckhwd Punpcklbw
    Punpckldq Punpcklqdq Punpcklwd Push Pusha Pushad Pushf Pushfd Pushfq Pvalidate Pxor Rcl
    Rcpps Rcpss Rcr Rdfsbase Rdgsbase Rdm Rdmsr Rdmsrlist Rdpid Rdpkru Rdpmc Rdpru Rdrand Rdseed
    Rdshr Rdsspd Rdsspq Rdtsc Rdtscp Rdudbg Reservednop Ret Retf Rmpadjust Rmpquery Rmpupdate
    Rol Ror Rorx Roundpd Roundps Roundsd Roundss Rsdc Rsldt Rsm Rsqrtps Rsqrtss Rstorssp Rsts
    Sahf Sal Salc Sar Sarx Saveprevssp Sbb Scasb Scasd Scasq Scasw Seamcall Seamops Seamret
    Senduipi Serialize Seta Setae Setb Setbe Sete Setg Setge Setl Setle Setne Setno Setnp Setns
    Seto Setp Sets Setssbsy Sfence Sgdt Sha1msg1 Sha1msg2 Sha1nexte Sha1rnds4 Sha256msg1
    Sha256msg2 Sha256rnds2 Shl Shld Shlx Shr Shrd Shrx Shufpd Shufps Sidt Skinit Sldt Slwpcb
    Smint Smsw Spflt Sqrtpd Sqrtps Sqrtsd Sqrtss Stac Stc Std Stgi Sti Stmxcsr Storeall Stosb
    Stosd Stosq Stosw Str Sttilecfg Stui Sub Subpd Subps Subsd Subss Svdc Svldt Svts Swapgs
    Syscall Sysenter Sysexit Sysexitq Sysret Sysretq T1mskc Tcmmimfp16ps Tcmmrlfp16ps Tdcall
    Tdpbf16ps Tdpbssd Tdpbsud Tdpbusd Tdpbuud Tdpfp16ps Test Testui Tileloadd Tileloaddt1
    Tilerelease Tilestored Tilezero Tlbsync Tpause Tzcnt Tzcnti Tzmsk Ucomisd Ucomiss Ud0 Ud1
    Ud2 Uiret Umonitor Umov Umwait Undoc Unpckhpd Unpckhps Unpcklpd Unpcklps V4fmaddps V4fmaddss
    V4fnmaddps V4fnmaddss Vaddnpd Vaddnps Vaddpd Vaddph Vaddps Vaddsd Vaddsetsps Vaddsh Vaddss
    Vaddsubpd Vaddsubps Vaesdec Vaesdeclast Vaesenc Vaesenclast Vaesimc Vaeskeygenassist Valignd
    Valignq Vandnpd Vandnps Vandpd Vandps Vbcstnebf162ps Vbcstnesh2ps Vblendmpd Vblendmps
    Vblendpd Vblendps Vblendvpd Vblendvps Vbroadcastf128 Vbroadcastf32x2 Vbroadcastf32x4
    Vbroadcastf32x8 Vbroadcastf64x2 Vbroadcastf64x4 Vbroadcasti128 Vbroadcasti32x2
    Vbroadcasti32x4 Vbroadcasti32x8 Vbroadcasti64x2 Vbroadcasti64x4 Vbroadcastsd Vbroadcastss
    Vcmppd Vcmpph Vcmpps Vcmpsd Vcmpsh Vcmpss Vcomisd Vcomish Vcomiss Vcompresspd Vcompressps
    Vcvtdq2pd Vcvtdq2ph Vcvtdq2ps Vcvtfxpntdq2ps Vcvtfxpntpd2dq Vcvtfxpntpd2udq Vcvtfxpntps2dq
    Vcvtfxpntps2udq Vcvtfxpntudq2ps Vcvtne2ps2bf16 Vcvtneebf162ps Vcvtneeph2ps Vcvtneobf162ps
    Vcvtneoph2ps Vcvtneps2bf16 Vcvtpd2dq Vcvtpd2ph Vcvtpd2ps Vcvtpd2qq Vcvtpd2udq Vcvtpd2uqq
    Vcvtph2dq Vcvtph2pd Vcvtph2ps Vcvtph2psx Vcvtph2qq Vcvtph2udq Vcvtph2uqq Vcvtph2uw Vcvtph2w
    Vcvtps2dq Vcvtps2pd Vcvtps2ph Vcvtps2phx Vcvtps2qq Vcvtps2udq Vcvtps2uqq Vcvtqq2pd Vcvtqq2ph
    Vcvtqq2ps Vcvtsd2sh Vcvtsd2si Vcvtsd2ss Vcvtsd2usi Vcvtsh2sd Vcvtsh2si Vcvtsh2ss Vcvtsh2usi
    Vcvtsi2sd Vcvtsi2sh Vcvtsi2ss Vcvtss2sd Vcvtss2sh Vcvtss2si Vcvtss2usi Vcvttpd2dq Vcvttpd2qq
    Vcvttpd2udq Vcvttpd2uqq Vcvttph2dq Vcvttph2qq Vcvttph2udq Vcvttph2uqq Vcvttph2uw Vcvttph2w
    Vcvttps2dq Vcvttps2qq Vcvttps2udq Vcvttps2uqq Vcvttsd2si Vcvttsd2usi Vcvttsh2si Vcvttsh2usi
    Vcvttss2si Vcvttss2usi Vcvtudq2pd Vcvtudq2ph Vcvtudq2ps Vcvtuqq2pd Vcvtuqq2ph Vcvtuqq2ps
    Vcvtusi2sd Vcvtusi2sh Vcvtusi2ss Vcvtuw2ph Vcvtw2ph Vdbpsadbw Vdivpd Vdivph Vdivps Vdivsd
    Vdivsh Vdivss Vdpbf16ps Vdppd Vdpps Verr Verw Vexp223ps Vexp2pd Vexp2ps Vexpandpd Vexpandps
    Vextractf128 Vextractf32x4 Vextractf32x8 Vextractf64x2 Vextractf64x4 Vextracti128
    Vextracti32x4 Vextracti32x8 Vextracti64x2 Vextracti64x4 Vextractps Vfcmaddcph Vfcmaddcsh
    Vfcmulcph Vfcmulcsh Vfixupimmpd Vfixupimmps Vfixupimmsd Vfixupimmss Vfixupnanpd Vfixupnanps
    Vfmadd132pd Vfmadd132ph Vfmadd132ps Vfmadd132sd Vfmadd132sh Vfmadd132ss Vfmadd213pd
    Vfmadd213ph Vfmadd213ps Vfmadd213sd Vfmadd213sh Vfmadd213ss Vfmadd231pd Vfmadd231ph
    Vfmadd231ps Vfmadd231sd Vfmadd231sh Vfmadd231ss Vfmadd233ps Vfmaddcph Vfmaddcsh Vfmaddpd
    Vfmaddps Vfmaddsd Vfmaddss Vfmaddsub132pd Vfmaddsub132ph Vfmaddsub132ps Vfmaddsub213pd
    Vfmaddsub213ph Vfmaddsub213ps Vfmaddsub231pd Vfmaddsub231ph Vfmaddsub231ps Vfmaddsubpd
    Vfmaddsubps Vfmsub132pd Vfmsub132ph Vfmsub132ps Vfmsub132sd Vfmsub132sh Vfmsub132ss
    Vfmsub213pd Vfmsub213ph Vfmsub213ps Vfmsub213sd Vfmsub213sh Vfmsub213ss Vfmsub231pd
    Vfmsub231ph Vfmsub231ps Vfmsub231sd Vfmsub231sh Vfmsub231ss Vfmsubadd132pd Vfmsubadd132ph
    Vfmsubadd132ps Vfmsubadd213pd Vfmsubadd213ph Vfmsubadd213ps Vfmsubadd231pd Vfmsubadd231ph
    Vfmsubadd231ps Vfmsubaddpd Vfmsubaddps Vfmsubpd Vfmsubps Vfmsubsd Vfmsubss Vfmulcph Vfmulcsh
    Vfnmadd132pd Vfnmadd132ph Vfnmadd132ps Vfnmadd132sd Vfnmadd132sh Vfnmadd132ss Vfnmadd213pd
    Vfnmadd213ph Vfnmadd213ps Vfnmadd213sd Vfnmadd213sh Vfnmadd213ss Vfnmadd231pd Vfnmadd231ph
    Vfnmadd231ps Vfnmadd231sd Vfnmadd231sh Vfnmadd231ss Vfnmaddpd Vfnmaddps Vfnmaddsd Vfnmaddss
    Vfnmsub132pd Vfnmsub132ph Vfnmsub132ps Vfnmsub132sd Vfnmsub132sh Vfnmsub132ss Vfnmsub213pd
    Vfnmsub213ph Vfnmsub213ps Vfnmsub213sd Vfnmsub213sh Vfnmsub213ss Vfnmsub231pd Vfnmsub231ph
    Vfnmsub231ps Vfnmsub231sd Vfnmsub231sh Vfnmsub231ss Vfnmsubpd Vfnmsubps Vfnmsubsd Vfnmsubss
    Vfpclasspd Vfpclassph Vfpclassps Vfpclasssd Vfpclasssh Vfpclassss Vfrczpd Vfrczps Vfrczsd
    Vfrczss Vgatherdpd Vgatherdps Vgatherpf0dpd Vgatherpf0dps Vgatherpf0hintdpd
    Vgatherpf0hintdps Vgatherpf0qpd Vgatherpf0qps Vgatherpf1dpd Vgatherpf1dps Vgatherpf1qpd
    Vgatherpf1qps Vgatherqpd Vgatherqps Vgetexppd Vgetexpph Vgetexpps Vgetexpsd Vgetexpsh
    Vgetexpss Vgetmantpd Vgetmantph Vgetmantps Vgetmantsd Vgetmantsh Vgetmantss
    Vgf2p8affineinvqb Vgf2p8affineqb Vgf2p8mulb Vgmaxabsps Vgmaxpd Vgmaxps Vgminpd Vgminps
    Vhaddpd Vhaddps Vhsubpd Vhsubps Vinsertf128 Vinsertf32x4 Vinsertf32x8 Vinsertf64x2
    Vinsertf64x4 Vinserti128 Vinserti32x4 Vinserti32x8 Vinserti64x2 Vinserti64x4 Vinsertps
    Vlddqu Vldmxcsr Vloadunpackhd Vloadunpackhpd Vloadunpackhps Vloadunpackhq Vloadunpackld
    Vloadunpacklpd Vloadunpacklps Vloadunpacklq Vlog2ps Vmaskmovdqu Vmaskmovpd Vmaskmovps Vmaxpd
    Vmaxph Vmaxps Vmaxsd Vmaxsh Vmaxss Vmcall Vmclear Vmfunc Vmgexit Vminpd Vminph Vminps Vminsd
    Vminsh Vminss Vmlaunch Vmload Vmmcall Vmovapd Vmovaps Vmovd Vmovddup Vmovdqa Vmovdqa32
    Vmovdqa64 Vmovdqu Vmovdqu16 Vmovdqu32 Vmovdqu64 Vmovdqu8 Vmovhlps Vmovhpd Vmovhps Vmovlhps
    Vmovlpd Vmovlps Vmovmskpd Vmovmskps Vmovnrapd Vmovnraps Vmovnrngoapd Vmovnrngoaps Vmovntdq
    Vmovntdqa Vmovntpd Vmovntps Vmovq Vmovsd Vmovsh Vmovshdup Vmovsldup Vmovss Vmovupd Vmovups
    Vmovw Vmpsadbw Vmptrld Vmptrst Vmread Vmresume Vmrun Vmsave Vmulpd Vmulph Vmulps Vmulsd
    Vmulsh Vmulss Vmwrite Vmxoff Vmxon Vorpd Vorps Vp2intersectd Vp2intersectq Vp4dpwssd
    Vp4dpwssds Vpabsb Vpabsd Vpabsq Vpabsw Vpackssdw Vpacksswb Vpackstorehd Vpackstorehpd
    Vpackstorehps Vpackstorehq Vpackstoreld Vpackstorelpd Vpackstorelps Vpackstorelq Vpackusdw
    Vpackuswb Vpadcd Vpaddb Vpaddd Vpaddq Vpaddsb Vpaddsetcd Vpaddsetsd Vpaddsw Vpaddusb
    Vpaddusw Vpaddw Vpalignr Vpand Vpandd Vpandn Vpandnd Vpandnq Vpandq Vpavgb Vpavgw Vpblendd
    Vpblendmb Vpblendmd Vpblendmq Vpblendmw Vpblendvb Vpblendw Vpbroadcastb Vpbroadcastd
    Vpbroadcastmb2q Vpbroadcastmw2d Vpbroadcastq Vpbroadcastw Vpclmulqdq Vpcmov Vpcmpb Vpcmpd
    Vpcmpeqb Vpcmpeqd Vpcmpeqq Vpcmpeqw Vpcmpestri Vpcmpestri64 Vpcmpestrm Vpcmpestrm64 Vpcmpgtb
    Vpcmpgtd Vpcmpgtq Vpcmpgtw Vpcmpistri Vpcmpistrm Vpcmpltd Vpcmpq Vpcmpub Vpcmpud Vpcmpuq
    Vpcmpuw Vpcmpw Vpcomb Vpcomd Vpcompressb Vpcompressd Vpcompressq Vpcompressw Vpcomq Vpcomub
    Vpcomud Vpcomuq Vpcomuw Vpcomw Vpconflictd Vpconflictq Vpdpbssd Vpdpbssds Vpdpbsud Vpdpbsuds
    Vpdpbusd Vpdpbusds Vpdpbuud Vpdpbuuds Vpdpwssd Vpdpwssds Vpdpwsud Vpdpwsuds Vpdpwusd
    Vpdpwusds Vpdpwuud Vpdpwuuds Vperm2f128 Vperm2i128 Vpermb Vpermd Vpermf32x4 Vpermi2b
    Vpermi2d Vpermi2pd Vpermi2ps Vpermi2q Vpermi2w Vpermil2pd Vpermil2ps Vpermilpd Vpermilps
    Vpermpd Vpermps Vpermq Vpermt2b Vpermt2d Vpermt2pd Vpermt2ps Vpermt2q Vpermt2w Vpermw
    Vpexpandb Vpexpandd Vpexpandq Vpexpandw Vpextrb Vpextrd Vpextrq Vpextrw Vpgatherdd
    Vpgatherdq Vpgatherqd Vpgatherqq Vphaddbd Vphaddbq Vphaddbw Vphaddd Vphadddq Vphaddsw
    Vphaddubd Vphaddubq Vphaddubw Vphaddudq Vphadduwd Vphadduwq Vphaddw Vphaddwd Vphaddwq
    Vphminposuw Vphsubbw Vphsubd Vphsubdq Vphsubsw Vphsubw Vphsubwd Vpinsrb Vpinsrd Vpinsrq
    Vpinsrw Vplzcntd Vplzcntq Vpmacsdd Vpmacsdqh Vpmacsdql Vpmacssdd Vpmacssdqh Vpmacssdql
    Vpmacsswd Vpmacssww Vpmacswd Vpmacsww Vpmadcsswd Vpmadcswd Vpmadd231d Vpmadd233d Vpmadd52huq
    Vpmadd52luq Vpmaddubsw Vpmaddwd Vpmaskmovd Vpmaskmovq Vpmaxsb Vpmaxsd Vpmaxsq Vpmaxsw
    Vpmaxub Vpmaxud Vpmaxuq Vpmaxuw Vpminsb Vpminsd Vpminsq Vpminsw Vpminub Vpminud Vpminuq
    Vpminuw Vpmovb2m Vpmovd2m Vpmovdb Vpmovdw Vpmovm2b Vpmovm2d Vpmovm2q Vpmovm2w Vpmovmskb
    Vpmovq2m Vpmovqb Vpmovqd Vpmovqw Vpmovsdb Vpmovsdw Vpmovsqb Vpmovsqd Vpmovsqw Vpmovswb
    Vpmovsxbd Vpmovsxbq Vpmovsxbw Vpmovsxdq Vpmovsxwd Vpmovsxwq Vpmovusdb Vpmovusdw Vpmovusqb
    Vpmovusqd Vpmovusqw Vpmovuswb Vpmovw2m Vpmovwb Vpmovzxbd Vpmovzxbq Vpmovzxbw Vpmovzxdq
    Vpmovzxwd Vpmovzxwq Vpmuldq Vpmulhd Vpmulhrsw Vpmulhud Vpmulhuw Vpmulhw Vpmulld Vpmullq
    Vpmullw Vpmultishiftqb Vpmuludq Vpopcntb Vpopcntd Vpopcntq Vpopcntw Vpor Vpord Vporq Vpperm
    Vprefetch0 Vprefetch1 Vprefetch2 Vprefetche0 Vprefetche1 Vprefetche2 Vprefetchenta
    Vprefetchnta Vprold Vprolq Vprolvd Vprolvq Vprord Vprorq Vprorvd Vprorvq Vprotb Vprotd
    Vprotq Vprotw Vpsadbw Vpsbbd Vpsbbrd Vpscatterdd Vpscatterdq Vpscatterqd Vpscatterqq Vpshab
    Vpshad Vpshaq Vpshaw Vpshlb Vpshld Vpshldd Vpshldq Vpshldvd Vpshldvq Vpshldvw Vpshldw Vpshlq
    Vpshlw Vpshrdd Vpshrdq Vpshrdvd Vpshrdvq Vpshrdvw Vpshrdw Vpshufb Vpshufbitqmb Vpshufd
    Vpshufhw Vpshuflw Vpsignb Vpsignd Vpsignw Vpslld Vpslldq Vpsllq Vpsllvd Vpsllvq Vpsllvw
    Vpsllw Vpsrad Vpsraq Vpsravd Vpsravq Vpsravw Vpsraw Vpsrld Vpsrldq Vpsrlq Vpsrlvd Vpsrlvq
    Vpsrlvw Vpsrlw Vpsubb Vpsubd Vpsubq Vpsubrd Vpsubrsetbd Vpsubsb Vpsubsetbd Vpsubsw Vpsubusb
    Vpsubusw Vpsubw Vpternlogd Vpternlogq Vptest Vptestmb Vptestmd Vptestmq Vptestmw Vptestnmb
    Vptestnmd Vptestnmq Vptestnmw Vpunpckhbw Vpunpckhdq Vpunpckhqdq Vpunpckhwd Vpunpcklbw
    Vpunpckldq Vpunpcklqdq Vpunpcklwd Vpxor Vpxord Vpxorq Vrangepd Vrangeps Vrangesd Vrangess
    Vrcp14pd Vrcp14ps Vrcp14sd Vrcp14ss Vrcp23ps Vrcp28pd Vrcp28ps Vrcp28sd Vrcp28ss Vrcpph
    Vrcpps Vrcpsh Vrcpss Vreducepd Vreduceph Vreduceps Vreducesd Vreducesh Vreducess Vrndfxpntpd
    Vrndfxpntps Vrndscalepd Vrndscaleph Vrndscaleps Vrndscalesd Vrndscalesh Vrndscaless Vroundpd
    Vroundps Vroundsd Vroundss Vrsqrt14pd Vrsqrt14ps Vrsqrt14sd Vrsqrt14ss Vrsqrt23ps Vrsqrt28pd
    Vrsqrt28ps Vrsqrt28sd Vrsqrt28ss Vrsqrtph Vrsqrtps Vrsqrtsh Vrsqrtss Vscalefpd Vscalefph
    Vscalefps Vscalefsd Vscalefsh Vscalefss Vscaleps Vscatterdpd Vscatterdps Vscatterpf0dpd
    Vscatterpf0dps Vscatterpf0hintdpd Vscatterpf0hintdps Vscatterpf0qpd Vscatterpf0qps
    Vscatterpf1dpd Vscatterpf1dps Vscatterpf1qpd Vscatterpf1qps Vscatterqpd Vscatterqps
    Vsha512msg1 Vsha512msg2 Vsha512rnds2 Vshuff32x4 Vshuff64x2 Vshufi32x4 Vshufi64x2 Vshufpd
    Vshufps Vsm3msg1 Vsm3msg2 Vsm3rnds2 Vsm4key4 Vsm4rnds4 Vsqrtpd Vsqrtph Vsqrtps Vsqrtsd
    Vsqrtsh Vsqrtss Vstmxcsr Vsubpd Vsubph Vsubps Vsubrpd Vsubrps Vsubsd Vsubsh Vsubss Vtestpd
    Vtestps Vucomisd Vucomish Vucomiss Vunpckhpd Vunpckhps Vunpcklpd Vunpcklps Vxorpd Vxorps
    Vzeroall Vzeroupper Wait Wbinvd Wbnoinvd Wrfsbase Wrgsbase Wrmsr Wrmsrlist Wrmsrns Wrpkru
    Wrshr Wrssd Wrssq Wrudbg Wrussd Wrussq Xabort Xadd Xbegin Xbts Xchg Xcryptcbc Xcryptcfb
    Xcryptctr Xcryptecb Xcryptofb Xend Xgetbv Xlatb Xor Xorpd Xorps Xresldtrk Xrstor Xrstor64
    Xrstors Xrstors64 Xsave Xsave64 Xsavec Xsavec64 Xsaveopt Xsaveopt64 Xsaves Xsaves64 Xsetbv
    Xsha1 Xsha256 Xsha512 Xsha512_alt Xstore Xstore_alt Xsusldtrk Xtest Zero_bytes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_mnemonic_has_its_pinned_name() {
        let mut names: Vec<_> = NAMES.iter().map(|it| it.0).collect();
        assert_eq!(names.iter().filter(|&&name| name == "(bad)").count(), 1);
        names.sort_unstable();
        assert_eq!(
            xxhash_rust::xxh3::xxh3_64(names.join(" ").as_bytes()),
            0x9cea391d7f44b109
        );
    }
}
