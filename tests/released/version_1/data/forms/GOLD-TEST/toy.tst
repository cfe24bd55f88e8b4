tidi	tidi	N;NOM;SG
kuvara	kuvara	N;NOM;SG
zada	zada ila	N;COM;SG
pepü	pepü ile	N;COM;SG
gidike	gidikelerde	N;ESS;PL
gu	guya	N;DAT;SG
