tidi	N;NOM;SG
kuvara	N;NOM;SG
zada	N;COM;SG
pepü	N;COM;SG
gidike	N;ESS;PL
gu	N;DAT;SG
